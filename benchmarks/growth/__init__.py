"""How the cost of each feature grows with ten times its size."""
