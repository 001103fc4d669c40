"""A job repeated over lists of settings."""
