"""Distributions of the signal's entries, one to a file."""
