"""Entropic optimal transport of cells onto sites, on arrays alone."""
