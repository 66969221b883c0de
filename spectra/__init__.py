"""Raman and FTIR: instrument files, preparation, prediction."""
