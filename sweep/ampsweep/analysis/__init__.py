"""Datasets in, datasets out: success, boundaries, theory and finite-size scaling."""
