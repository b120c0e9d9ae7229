"""What other cells say about a cell: the labels of a reference, and its neighbours in a tissue."""
