"""The loops that NumPy cannot express, compiled by Numba."""
