# Each of 50 coordinates is coupled to the next, so no few sums describe it.
pde:
  domain:
    x: {range: [-1, 1], dim: 50}
  define:
    a: x[1:49]
    b: x[2:50]
  equations:
    - laplace(u) = exact(laplace(u))
  conditions:
    - u = exact(u) on boundary
  exact:
    u: sum(sin(a + cos(b) + b*cos(a)))
