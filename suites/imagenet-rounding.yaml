name: imagenet-rounding
description: Rounding, and rounding followed by blur, in front of InceptionV3. Needs --data.
dataset: imagenet
gallery: 0  # ImageNet's images may not be republished
metrics: [top5, confidence, differing_channels]
entries:
  - model: inception-v3
  - model: inception-v3
    defense: {name: round, interval: [1/15, 1/5, 1/2, 1]}
  - model: inception-v3
    defense: [{name: round, interval: [1/5, 1]}, {name: blur, sigma: 1}]
tests:
  - attack: fgsm
    eps: [0, 1/255, 8/255, 32/255]
    knowledge: oblivious
  - attack: ifgsm
    eps: [0, 1/255, 8/255, 32/255]
    knowledge: oblivious
  - attack: cascade
    eps: 8/255
    limit: 40
