"""From a study to its results: batches of cells, run on Dask workers."""
