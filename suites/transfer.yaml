name: transfer
description: Examples made on one model, or on an ensemble, and judged on the others.
dataset: mnist
limit: 1000
metrics: [destruction_rate]
entries:
  - model: cnn
  - model: cnn-pgd
  - model: softmax
  - model: maxout
  - model: rbf-500
  - model: svm
  - model: forest
  - model: {name: ensemble, members: [cnn, mlp, rbfolutional]}
    label: ensemble
tests:
  - {attack: fgsm, eps: 0.25, source: &sources [cnn, cnn-pgd, softmax, maxout, rbf-500, svm, ensemble]}
  - {attack: ifgsm, eps: 0.25, source: *sources}
