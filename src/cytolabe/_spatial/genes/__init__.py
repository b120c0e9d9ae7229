"""What a map says about each gene: its pattern, its test, and its use in a panel."""
