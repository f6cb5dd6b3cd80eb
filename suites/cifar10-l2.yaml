name: cifar10-l2
description: RobustBench's CIFAR-10 threat model, L2 0.5. Add rows with --model.
dataset: cifar10
entries: []
tests:
  - {attack: fgsm, norm: l2, eps: 0.5}
  - {attack: cascade, norm: l2, eps: 0.5}
