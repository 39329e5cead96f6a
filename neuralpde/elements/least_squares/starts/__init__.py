"""The first mesh, and the state on it from which Gauss-Newton starts."""
