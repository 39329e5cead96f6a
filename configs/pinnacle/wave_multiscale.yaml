# A problem of the PINNacle benchmark (Hao et al., 2024). Theirs leaves out the starting speed, which we take as zero.
# They score against g*cos(pi*t), which does not solve the equation.
pde:
  domain: {t: [0, 100], x: [0, 1], y: [0, 1]}
  define:
    g: sin(pi*x)*sinh(pi*y) + sinh(3*pi*x)*sin(2*pi*y)
  equations:
    - u_tt = u_xx + 2*u_yy
  conditions:
    - u(0, x, y) = g
    - u_t(0, x, y) = 0
    - u = g*cos(pi*t) on boundary
