"""Results in memory, and the Zarr store that is their only record."""
