"""Equations and conditions, compiled: what both engines evaluate, linearise and scale."""
