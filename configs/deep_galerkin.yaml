# The Deep Galerkin network of Nouna et al., 3 gated layers of 50, on their wave equation (16).
pde:
  domain: {t: [0, 1], x: [-pi, pi]}
  periodic: [x]
  equations:
    - u_tt = u_xx
  conditions:
    - u(0, x) = sin(x)
    - u_t(0, x) = 0
  exact:
    u: sin(x)*cos(t)
network: {kind: dgm, layers: 3, width: 50}
sampler: {kind: residual, interior: 600, boundary: 60}
optimizer: {kind: gauss_newton, steps: 20}
# The answer is the network's alone. Without this line, spectral elements would go on to correct it.
correction: false
