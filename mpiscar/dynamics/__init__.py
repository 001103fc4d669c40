"""Time evolution."""
