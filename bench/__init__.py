"""Measurements. Run one with `python -m bench.NAME`, or all speed ones with `make bench`."""
