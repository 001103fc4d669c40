"""Campaigns on the fake backends that Qiskit ships: their noise, and its exact simulation."""
