"""The open case, and its stored files."""
