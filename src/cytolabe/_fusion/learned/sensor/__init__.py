"""One assay on its own: its axes, its noise, and their response to depth."""
