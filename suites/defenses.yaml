name: defenses
description: The classic defenses, against an attacker who does not know them and one who does.
dataset: mnist
limit: 300
metrics: [destruction_rate]
entries:
  - model: cnn
  - {model: cnn, defense: jpeg}
  - {model: cnn, defense: blur}
  - {model: cnn, defense: noise}
  - {model: cnn, defense: brightness}
  - {model: cnn, defense: contrast}
  - {model: cnn, defense: jitter}
  - {model: cnn, defense: autoencoder}
  - model: distillation
  - model: mlp
  - model: contractive
tests:
  - {attack: fgsm, eps: 0.2, knowledge: [oblivious, adaptive]}
  - {attack: ifgsm, eps: 0.2, knowledge: oblivious}
  - {attack: eot, eps: 0.2, knowledge: oblivious, only: cnn + jitter}
  - {attack: cascade, eps: 0.2, knowledge: [oblivious, adaptive]}
