"""Cell types in a tissue: labels of sites, and the make-up of spots."""
