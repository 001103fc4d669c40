"""Runs and sweeps as they are read back: tables, states, analyses and plots."""
