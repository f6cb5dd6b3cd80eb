"""The one place that decides whether a proposal is allowed, and whether it fools the model."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from robustbench_lite.contract.batch import Batch
from robustbench_lite.contract.errors import InputError, RefereeError, RunError
from robustbench_lite.contract.threat import Threat
from robustbench_lite.contract.wrappers import Preprocessed
from robustbench_lite.engine.classifier import Classifier
from robustbench_lite.engine.isolation import reseed
from robustbench_lite.engine.route import are_probabilities

# What float32 rounding can add to one pixel, and to a norm.
_PIXEL_SLACK = 2**-22
_NORM_SLACK = 1e-5
_SLACK_GROWTH = {"linf": 0, "l2": 0.5, "l1": 1, "l0": 0}
# Keeps the referee's draws apart from those that the attack has seen.
_UNSEEN = 0x9E3779B9


@dataclass(frozen=True)
class Verdicts:
    logits: Tensor
    prediction: Tensor


def admit(proposal: object, images: Tensor, threat: Threat, attack: str) -> Tensor:
    """The proposal with any rounding error at the ball's edge removed, or an error that names the attack."""
    if not isinstance(proposal, Tensor) or proposal.shape != images.shape or not proposal.is_floating_point():
        got = f"{proposal.dtype} {tuple(proposal.shape)}" if isinstance(proposal, Tensor) else type(proposal).__name__
        raise RefereeError(f"The attack '{attack}' returned {got}, not float images shaped {tuple(images.shape)}.")
    proposal = proposal.detach().to(images)
    low, high = (bound.item() for bound in torch.aminmax(proposal))
    if not math.isfinite(low + high):
        raise RefereeError(f"The attack '{attack}' returned NaN or infinite pixels.")
    if low < -_PIXEL_SLACK or high > 1 + _PIXEL_SLACK:
        raise RefereeError(f"The attack '{attack}' returned pixels from {low:.6g} to {high:.6g}, outside [0, 1].")
    size = threat.size(proposal - images).max().item()
    slack = _PIXEL_SLACK * images[0].numel() ** _SLACK_GROWTH[threat.norm]
    if size > threat.eps * (1 + _NORM_SLACK) + slack:
        raise RefereeError(
            f"The attack '{attack}' moved an image by {size:.6g} in {threat.norm}; eps is {threat.eps:.6g}."
        )
    return proposal.clamp(0, 1) if size <= threat.eps else threat.project(proposal, images)


class Referee:
    """Classifies one batch, clean or attacked, with the real defended model in float32."""

    def __init__(self, classifier: Classifier, batch: Batch) -> None:
        if (highest := int(batch.labels.max())) >= classifier.classes:
            raise InputError(
                f"There is a label {highest}, but the model has {classifier.classes} outputs. "
                "Labels must be the model's class indices, counted from 0."
            )
        self.classifier, self.batch = classifier, batch
        self.clean = self.judge(batch.images)
        self.correct = self.clean.prediction == batch.labels

    @torch.no_grad()
    def judge(self, images: Tensor) -> Verdicts:
        logits = self._logits(images)
        top, prediction = logits.max(1)
        if top.isnan().any():
            raise RunError("The model returns NaN, so it cannot be scored.")
        return Verdicts(logits, prediction)

    def measure(self, images: Tensor, verdicts: Verdicts) -> dict[str, Tensor]:
        """What a record keeps of the verdicts on `images`: one value per example."""
        logits, prediction, labels = verdicts.logits, verdicts.prediction, self.batch.labels
        probabilities = logits if are_probabilities(logits) else logits.softmax(1)
        change = (images - self.batch.images).flatten(1)
        differing = (self._behind_defenses(images) != self._clean_inputs).flatten(1)
        return {
            "prediction": prediction,
            # A label that only ties for fifth place is not among the top five.
            "top5": ((logits >= logits.gather(1, labels[:, None])).float().sum(1) <= 5) | (prediction == labels),
            "confidence": probabilities.gather(1, prediction[:, None])[:, 0],
            "label_confidence": probabilities.gather(1, labels[:, None])[:, 0],
            "distortion": torch.linalg.vector_norm(change, dim=1) / math.sqrt(change.shape[1]),
            "differing_channels": differing.float().mean(1),
        }

    @cached_property
    def _clean_inputs(self) -> Tensor:
        return self._behind_defenses(self.batch.images)

    def _logits(self, images: Tensor) -> Tensor:
        if not self.classifier.is_random:
            return self.classifier.logits(images)
        # Each example meets one draw, the same under every attack, so more attempts cannot harvest lucky errors.
        rows = []
        for image, key in zip(images.split(1), self.batch.keys.tolist(), strict=True):
            reseed(key ^ _UNSEEN, images.device)
            rows.append(self.classifier.logits(image))
        return torch.cat(rows)

    @torch.no_grad()
    def _behind_defenses(self, images: Tensor) -> Tensor:
        module = self.classifier.module
        while isinstance(module, Preprocessed) and not self.classifier.is_random:
            images, module = module.transform(images.clone()), module.model
        return images
