"""The kernel toolkit: the only code that leans on Numba's internals."""
