name: mnist
description: CNNs and RBF networks on MNIST, under an FGSM sweep and under the cascade.
dataset: mnist
entries:
  - model: cnn
  - model: cnn-adv
  - model: cnn-pgd
  - model: rbf-500
  - model: rbf-1000
  - model: sgd-rbf-500
  - model: sgd-2l-rbf-500
  - model: rbfolutional
tests:
  - attack: fgsm
    eps: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4]
  - attack: cascade
    eps: [0.1, 0.3]
    limit: 1000
