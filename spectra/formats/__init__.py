"""Files of spectra, and their label sheets."""
