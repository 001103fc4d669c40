"""The page that shows a command's progress and Dask's plots, to the holder of a secret link."""
