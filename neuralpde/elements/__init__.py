"""The spectral-element engine: polynomials on an adaptive mesh of boxes. It never imports the networks.

`engine` is the way in, and chooses between two methods: `least_squares` on the strong form, and `galerkin` weak forms.
The other modules are what both use.
"""
