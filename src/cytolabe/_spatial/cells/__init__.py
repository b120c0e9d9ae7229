"""What a map says about each cell: its position, its match, and its information."""
