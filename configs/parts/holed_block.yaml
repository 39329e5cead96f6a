# A problem of the PINNacle benchmark (Hao et al., 2024).
pde:
  domain: {x: [0, 1], y: [0, 1], z: [0, 1]}
  shapes:
    hole1: {ball: {center: [0.4, 0.3, 0.6], radius: 0.2}}
    hole2: {ball: {center: [0.6, 0.7, 0.6], radius: 0.2}}
    hole3: {ball: {center: [0.2, 0.8, 0.7], radius: 0.1}}
    hole4: {ball: {center: [0.6, 0.2, 0.3], radius: 0.1}}
  region: domain - hole1 - hole2 - hole3 - hole4
  define:
    r2: x^2 + y^2 + z^2
    f: 20*exp(sin(pi*x) + sin(10*pi*y) + sin(5*pi*z))*(r2 - 1)/(r2 + 1) + 100*sin(pi*x)*sin(10*pi*y)*sin(5*pi*z)
  equations:
    - -laplace(u) + where(z < 0.5, 64, 100)*u = f
  conditions:
    - dn(u) = 0 on boundary
