"""The optimizers, each with `init` and `step`."""
