"""Benchmarks of `tl.fuse_modalities`. Run `python -m benchmarks.fusion --help`."""
