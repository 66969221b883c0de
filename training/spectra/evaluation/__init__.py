"""How well spectra models grade subjects that they have not seen."""
