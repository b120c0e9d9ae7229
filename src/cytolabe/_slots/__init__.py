"""Slot names: the one place that writes and reads a stored result."""
