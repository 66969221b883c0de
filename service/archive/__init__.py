"""What cases have stored: listing it, playing it back, labelling it and reporting on it."""
