"""Sparse products, factorisations and Krylov spaces."""
