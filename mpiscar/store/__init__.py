"""A run's eigenstates and results on disk. This is the only code that knows Zarr."""
