# A problem of the PINNacle benchmark (Hao et al., 2024).
pde:
  domain: {t: [0, 200], x: [-1, 1], y: [-1, 1]}
  periodic: [x, y]
  unknowns: [u, v]
  equations:
    - u_t = 1e-5*laplace(u) + 0.04*(1 - u) - u*v^2
    - v_t = 5e-6*laplace(v) - 0.1*v + u*v^2
  conditions:
    - u(0, x, y) = 1 - exp(-80*((x + 0.05)^2 + (y + 0.02)^2))
    - v(0, x, y) = exp(-80*((x - 0.05)^2 + (y - 0.02)^2))
