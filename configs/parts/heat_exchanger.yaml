# A problem of the PINNacle benchmark (Hao et al., 2024).
pde:
  domain: {t: [0, 3], x: [-8, 8], y: [-12, 12]}
  shapes:
    hot1: {ball: {center: [-4, -3], radius: 1}}
    hot2: {ball: {center: [4, -3], radius: 1}}
    hot3: {ball: {center: [-4, 3], radius: 1}}
    hot4: {ball: {center: [4, 3], radius: 1}}
    hot5: {ball: {center: [-4, -9], radius: 1}}
    hot6: {ball: {center: [4, -9], radius: 1}}
    hot7: {ball: {center: [-4, 9], radius: 1}}
    hot8: {ball: {center: [4, 9], radius: 1}}
    hot9: {ball: {center: [0, 0], radius: 1}}
    hot10: {ball: {center: [0, 6], radius: 1}}
    hot11: {ball: {center: [0, -6], radius: 1}}
    warm1: {ball: {center: [-3.2, -6], radius: 0.4}}
    warm2: {ball: {center: [-3.2, 6], radius: 0.4}}
    warm3: {ball: {center: [3.2, -6], radius: 0.4}}
    warm4: {ball: {center: [3.2, 6], radius: 0.4}}
    warm5: {ball: {center: [-3.2, 0], radius: 0.4}}
    warm6: {ball: {center: [3.2, 0], radius: 0.4}}
  region: domain - hot1 - hot2 - hot3 - hot4 - hot5 - hot6 - hot7 - hot8 - hot9 - hot10 - hot11 - warm1 - warm2 - warm3 - warm4 - warm5 - warm6
  equations:
    - u_t = laplace(u)
  conditions:
    - u(0, x, y) = 0
    - dn(u) = 0.1 - u on x = -8 or x = 8 or y = -12 or y = 12
    - dn(u) = 5 - u on hot1
    - dn(u) = 5 - u on hot2
    - dn(u) = 5 - u on hot3
    - dn(u) = 5 - u on hot4
    - dn(u) = 5 - u on hot5
    - dn(u) = 5 - u on hot6
    - dn(u) = 5 - u on hot7
    - dn(u) = 5 - u on hot8
    - dn(u) = 5 - u on hot9
    - dn(u) = 5 - u on hot10
    - dn(u) = 5 - u on hot11
    - dn(u) = 1 - u on warm1
    - dn(u) = 1 - u on warm2
    - dn(u) = 1 - u on warm3
    - dn(u) = 1 - u on warm4
    - dn(u) = 1 - u on warm5
    - dn(u) = 1 - u on warm6
