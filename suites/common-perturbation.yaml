name: common-perturbation
description: One perturbation for every image, fitted on the training split and judged on the test split.
dataset: mnist
entries:
  - model: cnn
  - model: cnn-adv
  - model: cnn-pgd
  - model: rbf-500
  - model: rbfolutional
tests:
  - attack: common  # the thesis's recipe: Adam, 20 epochs
    eps: 0.25
    only: cnn
  - attack: {name: common, epochs: 1}  # ten targets at 20 epochs each would take 2 cores half an hour
    eps: 0.25
    target: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    only: cnn
  - attack: {name: common-random, draw: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
    eps: 0.25
    only: cnn
  - attack: common-strong
    eps: 0.25
    source: [cnn, cnn-adv, cnn-pgd, rbf-500, rbfolutional]
