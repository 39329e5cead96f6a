"""The networks, as Flax modules, and the field that holds them."""
