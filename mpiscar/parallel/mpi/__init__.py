"""The ranks of a launch."""
