"""The simulators that evaluate a network."""
