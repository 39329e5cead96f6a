# Drift and diffusion of a field whose terms each hold three coordinates and time.
pde:
  domain:
    t: [0, 1]
    x: {range: [-1, 1], dim: 10}
  define:
    a: x[1:8]
    b: x[2:9]
    c: x[3:10]
    L: u_t + sum(grad(u))/2 - laplace(u)/4
  equations:
    - L = exact(L)
  conditions:
    - u(0, x) = sum(a*sin(b) + cos(b*c))
    - u = exact(u) on boundary
  exact:
    u: sum(a*sin(b + t*c/2) + exp(-t)*cos(b*c))
