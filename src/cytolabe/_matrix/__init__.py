"""Any matrix as blocks of rows, and its scale."""
