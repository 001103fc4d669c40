"""Moved to mpiscar.spectrum.density."""

from mpiscar.spectrum.density import spectral_function

__all__ = ["spectral_function"]
