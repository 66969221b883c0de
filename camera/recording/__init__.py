"""Recordings: their format, writer and reader."""
