"""Sensors that are learned from the assays themselves."""
