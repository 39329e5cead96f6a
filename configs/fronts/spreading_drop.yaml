# Barenblatt's solution in two dimensions: a round front with a kink spreads into a region that is exactly zero.
accept: 5e-3
pde:
  domain: {t: [1, 2], x: [-6, 6], y: [-6, 6]}
  equations:
    - u_t = laplace(u^2)
  conditions:
    - u(1, x, y) = max(1 - (x^2 + y^2)/16, 0)
    - u = 0 on boundary
  outputs:
    centre: u(2, 0, 0)
  exact:
    u: max(1 - (x^2 + y^2)/(16*sqrt(t)), 0)/sqrt(t)
