"""Reconstruction with few markers or none, against novoSpaRc and moscot."""
