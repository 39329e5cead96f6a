"""Sparse linear algebra on blocks, one for each element."""
