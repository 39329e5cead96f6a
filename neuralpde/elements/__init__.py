"""The spectral-element engine: polynomials on an adaptive mesh of boxes. It never imports the networks."""
