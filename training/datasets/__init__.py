"""Labelled captures: where they are found, and how they are split into folds."""
