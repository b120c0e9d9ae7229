"""Sampling, moments, principal components and neighbours."""
