"""SLURM's commands and batch scripts."""
