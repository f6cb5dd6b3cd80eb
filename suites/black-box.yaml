name: black-box
description: Attacks that only query the model, on models with and without gradients.
dataset: mnist
limit: 100
entries:
  - model: cnn
  - model: mlp
  - model: rbf-500
  - model: svm
  - model: tree
  - model: forest
tests:
  - {attack: cascade, eps: 0.15}
  - {attack: random-sign, eps: 0.15}
  - {attack: square, eps: 0.15, queries: 2000}
  - {attack: genetic, eps: 0.15, queries: 2000}
  - {attack: substitute, eps: 0.15}
  - {attack: one-pixel, norm: l0, eps: [1, 5], queries: 1000}
