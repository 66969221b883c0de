"""Raw frames to cubes: the references, the chain, and whether the references still hold."""
