"""Datasets in, Matplotlib figures out."""
