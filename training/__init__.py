"""Labelled data in, models and reports out."""
