"""Spin chains: terms, sectors, symmetry blocks, matrices, the preset models and their exact scars."""
