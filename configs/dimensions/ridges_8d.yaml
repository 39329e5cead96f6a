# A product of four functions, each of two coordinates.
pde:
  domain:
    x: {range: [0, 1], dim: 8}
  equations:
    - laplace(u) = exact(laplace(u))
  conditions:
    - u = exact(u) on boundary
  exact:
    u: prod(1 + sin(2*x[1:4]*x[5:8] + x[1:4])/2)
