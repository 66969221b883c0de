"""Cameras and surfaces, estimated from measurements, with their uncertainty."""
