"""Map cells onto an atlas's markers."""
