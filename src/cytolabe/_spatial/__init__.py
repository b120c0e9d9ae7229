"""Cells in a tissue, on arrays."""
