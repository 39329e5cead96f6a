# A nonlinear problem in which each coordinate is coupled to two others, one of them far along the vector.
pde:
  domain:
    x: {range: [-1, 1], dim: 20}
  equations:
    - -laplace(u) + sin(u) = exact(-laplace(u) + sin(u))
  conditions:
    - u = exact(u) on boundary
  exact:
    u: sum(exp(x[1:10]*x[11:20]/2)*sin(x[1:10] + x[11:20]^2))/3 + sum(tanh(x[1:19]*x[2:20]))/3
