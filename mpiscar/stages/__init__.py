"""The stages of a run: the glue between the job, the store, the workers and the numerics.

Each stage's `execute` does what is left of its work, which may be nothing.
"""
