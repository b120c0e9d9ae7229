"""Gaussian fusion on plain arrays: sensors, their calibration, and the posterior."""
