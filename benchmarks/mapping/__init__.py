"""Mapping against Tangram, novoSpaRc, moscot, POT and OTT-JAX."""
