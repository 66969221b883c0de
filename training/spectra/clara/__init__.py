"""CLARA's two stages, and the networks that it is compared with. These need torch."""
