"""Gaussian fusion of a cell's assays, on arrays."""
