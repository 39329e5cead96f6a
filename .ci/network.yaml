# A short run through every kind of optimizer. With no correction, the network itself must earn 'solved'.
network: {kind: dgm, layers: 1, width: 8}
sampler: {kind: sobol, interior: 200}
optimizer: [{kind: adam, steps: 20}, {kind: lbfgs, steps: 10}, {kind: gauss_newton, steps: 60}]
correction: false
pde:
  domain: {t: [0, 1], x: [0, pi]}
  equations: [u_t = u_xx]
  conditions:
    - u(0, x) = sin(x)
    - u = 0 on boundary
  exact: {u: exp(-t)*sin(x)}
