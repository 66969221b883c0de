"""Learning one patient from taught points, and labelling by spectral angle."""
