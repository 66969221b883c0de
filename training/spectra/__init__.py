"""Training and validation for Raman and FTIR."""
