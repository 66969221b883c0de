"""The patch networks, and what all torch training shares."""
