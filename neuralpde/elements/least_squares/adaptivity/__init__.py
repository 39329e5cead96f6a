"""Where to split elements, and how long to make each time slab."""
