"""Sensors of a given state space, whose noise is given or estimated."""
