"""Finding the way through a model that gives an attack the most to work with."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from robustbench_lite.contract import flags
from robustbench_lite.contract.wrappers import Preprocessed
from robustbench_lite.engine.classifier import Classifier
from robustbench_lite.engine.devices import is_out_of_memory
from robustbench_lite.engine.isolation import reseed
from robustbench_lite.engine.passage import StraightThrough
from robustbench_lite.engine.tracing import Tap

_ORDINARY_SCALES = (1 / 20, 20)
_TRIAL_STEPS = (2 / 255, 8 / 255, 0.1, 0.3)
# A detour must gain this much more than the true gradient before it is preferred.
_CLEAR_GAIN = 1.25
# A deep network is linear only over the smallest of these, and a half-precision one notices only the largest.
_SMALL_STEPS = (1e-3, 3e-5, 8e-3)
_FAIR_SHARE = 0.3


@dataclass(frozen=True)
class Route:
    tap: bool = False
    """Read the logits from behind the model's last steps."""
    log: bool = False
    """The scores are probabilities."""
    through: bool = False
    splice: bool = False
    """See `StraightThrough`."""

    def scores(self, classifier: Classifier, images: Tensor, *modes: TorchFunctionMode | None) -> Tensor:
        tap = Tap((len(images), classifier.classes)) if self.tap else None
        detour = self.through and images.requires_grad
        passage = StraightThrough(images if self.splice else None) if detour else None
        scores = classifier.forward(images, *modes, passage, tap)
        if tap is not None and tap.logits is not None:
            scores = tap.logits
        scores = scores.float()
        return scores.clamp_min(1e-37).log() if self.log else scores.nan_to_num(neginf=-1e30)


@dataclass(frozen=True)
class Findings:
    route: Route
    has_gradients: bool
    labels_only: bool
    flags: tuple[str, ...]
    sample_scores: Tensor


def are_probabilities(scores: Tensor) -> bool:
    return bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-2).all())


def find_route(classifier: Classifier) -> Findings:
    route, scores = _behind_squashing(classifier)
    labels_only = not (route.tap or route.log) and len(scores.unique()) <= 2 < scores.numel()
    found = [flags.SQUASHED] if route.tap or route.log else []
    best, trusted = _best_backward(classifier, route, scores)
    if best is None:
        found.append(flags.LABELS_ONLY if labels_only else flags.NO_GRADIENTS)
    elif best.through:
        found.append(flags.STRAIGHT_THROUGH)
    elif any(isinstance(m, Preprocessed) and m.backward is not None for m in classifier.module.modules()):
        found.append(flags.DECLARED_BACKWARD)
    elif not trusted:
        found.append(flags.MISLEADING)
    return Findings(best or route, best is not None, labels_only and best is None, tuple(found), scores)


@torch.no_grad()
def _behind_squashing(classifier: Classifier) -> tuple[Route, Tensor]:
    tap = Tap((len(classifier.sample), classifier.classes))
    reseed(0, classifier.device)
    output = classifier.forward(classifier.sample, classifier.kernels, tap)
    inner = output if tap.logits is None else tap.logits.float()
    keeps_order = bool((output.gather(1, inner.argsort(1)).diff(dim=1) >= 0).all())
    use_tap = keeps_order and not _is_ordinary_rescaling(inner, output)
    scores = inner if use_tap else output
    log = are_probabilities(scores) and len(scores.unique()) > 2
    return Route(use_tap, log), scores.clamp_min(1e-37).log() if log else scores


def _is_ordinary_rescaling(inner: Tensor, output: Tensor) -> bool:
    if torch.equal(inner, output):
        return True
    inner, output = inner - inner.mean(1, keepdim=True), output - output.mean(1, keepdim=True)
    scale = (inner * output).sum() / inner.square().sum()
    proportional = (output - scale * inner).abs().max() <= 1e-4 * output.abs().max()
    return bool(proportional and _ORDINARY_SCALES[0] < scale < _ORDINARY_SCALES[1])


def _best_backward(classifier: Classifier, route: Route, scores: Tensor) -> tuple[Route | None, bool]:
    """The plain gradient, unless a detour lowers the margins clearly more, or None; and whether it can be trusted."""
    pairs = scores.topk(2).indices
    plain = _gradient(classifier, route, pairs)
    truthful = plain is not None and _agrees_with_differences(classifier, route, plain, scores, pairs)
    first_input = classifier.survey.first_layer_input
    reshapes_input = first_input is not None and not _is_affine(classifier.sample, first_input)
    if truthful and not reshapes_input and not classifier.survey.has_steps:
        return route, True
    options = {route: plain}
    for detour in (replace(route, through=True), replace(route, through=True, splice=True)):
        for option in {detour, replace(detour, tap=True)} if plain is None else {detour}:
            options[option] = _gradient(classifier, option, pairs)
    usable = {option: -gradient.sign() for option, gradient in options.items() if gradient is not None}
    best, best_gain = None, 0.0
    for option in sorted(usable, key=lambda option: (option.through, option.splice, option.tap != route.tap)):
        if best is not None and torch.equal(usable[option], usable[best]):
            continue
        gain = _gain(classifier, route, usable[option], pairs)
        if best is None or gain > best_gain + (_CLEAR_GAIN - 1) * abs(best_gain):
            best, best_gain = option, gain
    return best, truthful or best != route


@torch.no_grad()
def _agrees_with_differences(
    classifier: Classifier, route: Route, gradient: Tensor, scores: Tensor, pairs: Tensor
) -> bool:
    """Whether some small step lowers the margins by a fair share of what the gradient promises."""
    for step in _SMALL_STEPS:
        moved = (classifier.sample - step * gradient.sign()).clamp(0, 1)
        reseed(0, classifier.device)
        fall = _margins(scores, pairs) - _margins(route.scores(classifier, moved, classifier.kernels), pairs)
        if fall >= _FAIR_SHARE * (gradient * (classifier.sample - moved)).sum():
            return True
    return False


def _margins(scores: Tensor, pairs: Tensor) -> Tensor:
    return -scores.gather(1, pairs).diff(dim=1).sum()


def _gradient(classifier: Classifier, route: Route, pairs: Tensor) -> Tensor | None:
    def work(images: Tensor, pairs: Tensor) -> tuple[Tensor]:
        images = images.detach().requires_grad_()
        margins = _margins(route.scores(classifier, images, classifier.kernels), pairs)
        (gradient,) = torch.autograd.grad(margins, images)
        classifier.cost.backwards += len(images)
        return (gradient.nan_to_num(0),)

    reseed(0, classifier.device)
    try:
        (gradient,) = classifier.in_batches(work, classifier.sample, pairs)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        return None
    return gradient if gradient.any() else None


@torch.no_grad()
def _gain(classifier: Classifier, route: Route, direction: Tensor, pairs: Tensor) -> float:
    """How far the margins really fall along `direction`: finite differences, at several step sizes."""
    margins = []
    for step in (0, *_TRIAL_STEPS):
        reseed(0, classifier.device)
        moved = (classifier.sample + step * direction).clamp(0, 1)
        margins.append(_margins(route.scores(classifier, moved, classifier.kernels), pairs).item())
    return sum(margins[0] - margin for margin in margins[1:])


def _is_affine(images: Tensor, features: Tensor) -> bool:
    """Whether `features` is `images` with each channel shifted and scaled, as by normalisation."""
    if features.numel() != images.numel():
        return False
    before, after = (t.reshape(images.shape).transpose(0, 1).flatten(1).float() for t in (images, features))
    before, after = before - before.mean(1, keepdim=True), after - after.mean(1, keepdim=True)
    scale = (before * after).sum(1, keepdim=True) / before.square().sum(1, keepdim=True).clamp_min(1e-30)
    return bool((after - scale * before).abs().max() <= 1e-4 * after.abs().max())
