"""Random matrices, one ensemble to a file."""
