"""The network engine: Flax models trained in JAX. It never imports the elements."""
