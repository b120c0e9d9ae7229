"""Entropic optimal transport alone: costs, the plan, its solver, and assignment."""
