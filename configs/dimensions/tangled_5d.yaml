# Every coordinate is mixed with the others, in neither sums nor products.
pde:
  domain:
    x: {range: [0, 1], dim: 5}
  equations:
    - -laplace(u) + u^3 = exact(-laplace(u) + u^3)
  conditions:
    - u = exact(u) on boundary
  exact:
    u: sin(2*x[1]*x[2] + x[3])*exp(x[4]*x[5]) + cos(x[1]*x[4] + 2*x[2]*x[5]*x[3])
