"""The job: every setting of a run, validated in full before any work."""
