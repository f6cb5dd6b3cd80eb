name: goodfellow-logistic
description: Logistic regression between 3 and 7, plain and adversarially trained. Here FGSM is exact.
dataset: {name: mnist, digits: [3, 7]}
metrics: [error_confidence]
entries:
  - model: logistic
  - model: logistic-adv
tests:
  - attack: fgsm
    eps: [0, 0.1, 0.25]
  - attack: cascade
    eps: [0.1, 0.25]
