"""The rows of one slab's least-squares problem, and their Jacobian."""
