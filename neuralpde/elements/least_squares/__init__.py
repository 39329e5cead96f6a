"""The least-squares spectral-element method: minimise the squared residuals of the strong form at collocation points.

From the outside in: `solve` runs a `continuation` through ever smaller tolerances. At each, `adaptivity` refines one
time slab after another (a steady problem is one slab), whose rows `assembly` builds and `newton` minimises. Then
`estimate` measures the error, `probe` asks whether the solution is unique, and `diagnosis` puts both into words.
"""
