# A problem of the PINNacle benchmark (Hao et al., 2024).
pde:
  domain: {t: [0, 100], x: [0, 1], y: [0, 1]}
  equations:
    - u_t = 0.001*laplace(u) + 5*sin(u^2)*(1 + 2*sin(pi*t/4))*sin(4*pi*x)*sin(2*pi*y)
  conditions:
    - u(0, x, y) = sin(4*pi*x)*sin(3*pi*y)
    - u = 0 on boundary
