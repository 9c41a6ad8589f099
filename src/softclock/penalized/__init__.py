"""Penalized-likelihood point estimates (Sanderson 2002)."""
