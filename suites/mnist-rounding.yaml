name: mnist-rounding
description: Does rounding the pixels defend an MNIST CNN, and does it still once the attacker knows?
dataset: mnist
metrics: [differing_channels]
entries:
  - model: cnn
  - model: cnn
    defense: {name: round, interval: [1/20, 1/10, 1/5, 1/4, 1/3, 1/2, 1]}
tests:
  - attack: fgsm
    eps: [0, 0.1, 0.2, 0.3, 0.4]
    knowledge: oblivious
  - attack: ifgsm
    eps: [0, 0.1, 0.2, 0.3, 0.4]
    knowledge: oblivious
  - attack: cascade
    eps: [0.1, 0.3]
    limit: 1000
