"""The job, its stages, and the pipeline that runs them."""
