"""Galerkin test functions on the elements, for problems in two or three dimensions of space."""
