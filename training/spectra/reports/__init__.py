"""The pages and charts of the spectra commands."""
