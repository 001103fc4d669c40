"""Campaigns on IBM devices and their fakes: circuits, noise amplification, the queue and the fits."""
