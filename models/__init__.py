"""Cubes in, maps out."""
