"""Probabilities to a map: smoothing, abstention, colours and measurements."""
