"""Many dimensions: the search among pooled networks, and random paths."""
