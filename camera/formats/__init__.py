"""Frame, cube and sensor files."""
