"""Lay cells out on a shape, with few markers or none."""
