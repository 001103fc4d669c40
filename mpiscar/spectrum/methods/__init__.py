"""The ways to find the eigenpairs of a slice."""
