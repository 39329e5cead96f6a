# Five coupled double wells in equilibrium. The constant is from Gauss quadrature along the chain.
pde:
  domain:
    x: {range: [-3.5, 3.5], dim: 5}
  unknowns: [p]
  define:
    V: sum(x^4/4 - x^2/2) + 0.3*sum(x[1:4]*x[2:5])
  equations:
    - div(p*grad(V)) + laplace(p)/2 = 0
  conditions:
    - p = 0 on boundary
    - integral(p on region) = 1
  exact:
    p: exp(-2*V)/2336.03770316
  outputs:
    p0: p(0)
