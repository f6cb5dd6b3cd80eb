name: attacks
description: The classic white-box attacks and fooling images, beside the cascade.
dataset: mnist
limit: 200
metrics: [distortion]
entries:
  - model: cnn
  - model: cnn-pgd
tests:
  - {attack: cascade, eps: &linf [0.1, 0.3]}
  - {attack: random-sign, eps: *linf}
  - {attack: fgsm, eps: *linf}
  - {attack: ifgsm, eps: *linf}
  - {attack: least-likely, eps: *linf}
  - {attack: pgd, eps: *linf}
  - {attack: apgd, eps: *linf}
  - {attack: eot, eps: *linf}
  - {attack: fgsm, eps: *linf, target: 8}
  - {attack: ifgsm, eps: *linf, target: 8}
  - {attack: cascade, norm: l2, eps: &l2 [2, 4]}
  - {attack: fgm, norm: l2, eps: *l2}
  - {attack: lbfgs, norm: l2, eps: *l2}
  - {attack: adam, norm: l2, eps: *l2}
  - {attack: adam, norm: l1, eps: [10, 30]}
  - {attack: jsma, norm: l0, eps: [10, 112]}
  - {attack: jsma, norm: l0, eps: 112, target: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], only: cnn, limit: 100}
  - {attack: fool-ascent, eps: 1, limit: 20}
  - {attack: fool-direct, eps: 1, limit: 20}
  - {attack: fool-cppn, eps: 1, limit: 20}
