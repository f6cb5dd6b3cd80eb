name: cifar10-linf
description: RobustBench's CIFAR-10 threat model, L∞ 8/255. Add rows with --model.
dataset: cifar10
entries: []
tests:
  - {attack: fgsm, norm: linf, eps: 8/255}
  - {attack: cascade, norm: linf, eps: 8/255}
