name: imagenet-linf
description: RobustBench's ImageNet threat model, L∞ 4/255. Add rows with --model.
dataset: imagenet
limit: 5000
gallery: 0  # ImageNet's images may not be republished
entries: []
tests:
  - {attack: fgsm, norm: linf, eps: 4/255}
  - {attack: cascade, norm: linf, eps: 4/255}
