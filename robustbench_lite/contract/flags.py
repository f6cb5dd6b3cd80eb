"""The findings that the core can attach to a figure. Each reads 'name: what was found, and what was done'."""

RANDOM = "random: the output changes between calls, so gradients were averaged over draws and verdicts use unseen draws"
SQUASHED = "squashed-output: the output is softmaxed, rescaled or cut off, so attacks used the logits behind it"
DECLARED_BACKWARD = "masked-gradients: the defense has no useful gradient, so attacks used its declared backward pass"
STRAIGHT_THROUGH = "masked-gradients: gradients are missing or misleading, so attacks passed them straight through"
MISLEADING = "masked-gradients: gradients disagree with finite differences, so the cascade adds gradient-free search"
NO_GRADIENTS = "no-gradients: no usable gradient could be recovered, so gradient-free search was used"
LABELS_ONLY = "labels-only: the model gives no scores, which weakens every attack, so this is a loose upper bound"
NEAR_CHANCE = "near-chance: clean accuracy is close to guessing; check `mean` and `std`, the weights and the labels"
UNNORMALISED = "unnormalised: a timm, torchvision or transformers model got raw images; give its `mean` and `std`"
ONE_STEP_WINS = (
    "one-step-wins: a one-step attack beat a many-step one, a sign of masked gradients; the worst case counts"
)
BLACK_BOX_WINS = (
    "black-box-wins: an attack with less knowledge beat one with the gradients, a sign of masked gradients; "
    "the worst case counts"
)
RISES_WITH_EPS = (
    "rises-with-eps: accuracy goes up with eps, so the attack is failing; the worst case counts smaller eps"
)
LABEL_LEAKING = (
    "label-leaking: attacked images are classified better than clean ones, so the attack gives away the label; "
    "examples that are wrong when clean do not count as robust"
)


def name_of(flag: str) -> str:
    return flag.partition(":")[0]
