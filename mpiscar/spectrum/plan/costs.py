"""Moved to mpiscar.spectrum.rates."""

from mpiscar.spectrum.rates import PROCESS_BYTES

__all__ = ["PROCESS_BYTES"]
