"""From a request to slices, methods and costs."""
