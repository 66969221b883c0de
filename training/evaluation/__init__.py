"""Scoring models under a protocol."""
