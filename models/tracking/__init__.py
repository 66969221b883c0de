"""Following tissue from frame to frame, and keeping the teaching true to it."""
