"""Which states are scars: those that a model names, and towers of large overlap."""
