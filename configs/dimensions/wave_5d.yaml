# A standing wave, whose error no random paths can estimate.
pde:
  domain:
    t: [0, 1]
    x: {range: [0, 1], dim: 5}
  equations:
    - u_tt = laplace(u)
  conditions:
    - u(0, x) = prod(sin(pi*x))
    - u_t(0, x) = 0
    - u = 0 on boundary
  exact:
    u: prod(sin(pi*x))*cos(sqrt(5)*pi*t)
  outputs:
    mid: u(0.7, 0.5)
