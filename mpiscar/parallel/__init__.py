"""Where the work runs: MPI, Dask and SLURM."""
