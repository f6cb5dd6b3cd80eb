name: goodfellow
description: The MNIST models of Goodfellow, Shlens and Szegedy (2015), under FGSM and under the cascade.
dataset: mnist
metrics: [error_confidence, logit_trace]
entries:
  - model: softmax
  - model: maxout
  - model: maxout-adv
  - model: maxout-adv-no-leak
  - model: maxout-noise
  - model: maxout-l1
  - model: maxout-hidden
  - model: maxout-ensemble
  - model: rbf-500
tests:
  - attack: fgsm
    eps: [0, 0.1, 0.25]
  - attack: random-sign
    eps: [0, 0.1, 0.25]
  - attack: cascade
    eps: [0.1, 0.25]
    limit: 1000
