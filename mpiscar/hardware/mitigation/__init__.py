"""From counts to results: readout correction, and extrapolation to zero noise."""
