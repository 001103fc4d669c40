"""From known scars to a trained network."""
