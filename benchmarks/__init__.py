"""Comparisons with peers. Each runs as `python -m benchmarks.<name>`."""
