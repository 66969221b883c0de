"""Frames in, cubes out."""
