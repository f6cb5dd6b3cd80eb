"""An attack's access to the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import torch
from torch import Tensor

from robustbench_lite.contract import flags
from robustbench_lite.contract.batch import content_keys
from robustbench_lite.contract.errors import RefereeError
from robustbench_lite.contract.plugins import Attack
from robustbench_lite.engine.adapter import view_of
from robustbench_lite.engine.classifier import Classifier
from robustbench_lite.engine.devices import has_fast_bfloat16, has_slow_multiplication
from robustbench_lite.engine.gates import SoftGates
from robustbench_lite.engine.isolation import reseed
from robustbench_lite.engine.kernels import Kernels
from robustbench_lite.engine.route import find_route
from robustbench_lite.engine.tracing import Survey

Loss = Callable[..., Tensor]

DRAWS = 8
# Below this many multiplications per image, the conversions cost what low precision saves.
_WORTH_LOW_PRECISION = 2_000_000
_LOW_PRECISION_TOLERANCE = 0.03
# An error must be this clear, as a share of the logits' spread, to survive another batch size or kernel.
_CLEAR_ERROR = 2e-6


class Oracle:
    """Scores and gradients for a search: batched, counted, unmasked, and in low precision where that is faster.

    It is also a differentiable function of images, for attacks written against a plain model.
    """

    def __init__(self, classifier: Classifier, seed: int) -> None:
        self._classifier, self._seed = classifier, seed
        self._findings = find_route(classifier)
        self.classes, self.device, self.is_random = classifier.classes, classifier.device, classifier.is_random
        self.has_gradients, self.labels_only = self._findings.has_gradients, self._findings.labels_only
        self.has_steps = not {flags.STRAIGHT_THROUGH, flags.DECLARED_BACKWARD}.isdisjoint(self._findings.flags)
        """Whether the gradient skips a step such as rounding."""
        self.misleads = flags.MISLEADING in self._findings.flags
        """Whether the gradient disagrees with finite differences."""
        self._noted: list[str] = []
        self.queries = 0
        self.view = view_of(classifier.module)
        """How to ask `Examples` for images that suit this model."""

    @property
    def batch_size(self) -> int:
        return self._classifier.batch_size

    def flag(self, finding: str) -> None:
        """Attach a finding to the figure, worded 'name: what was found, and what was done'."""
        self._noted.append(finding)

    @contextmanager
    def restricted(self, attack: Attack, queries: int | None, examples: int) -> Iterator[None]:
        """Hold a black-box attack to its word: no gradients, and no more than `queries` for each example."""
        cost = self._classifier.cost
        queried, backwards = self.queries, cost.backwards
        yield
        if attack.black_box and cost.backwards > backwards:
            raise RefereeError(f"The attack '{attack.name}' is declared black-box, but it took gradients.")
        if attack.black_box and queries is not None and (spent := self.queries - queried) > queries * examples:
            raise RefereeError(f"The attack '{attack.name}' made {spent} queries; its budget is {queries * examples}.")

    def take_flags(self) -> list[str]:
        """What the probe found, and what attacks have flagged since the last call."""
        noted, self._noted = self._noted, []
        return list(dict.fromkeys([*([flags.RANDOM] if self.is_random else []), *self._findings.flags, *noted]))

    @torch.no_grad()
    def logits(self, images: Tensor, exact: bool = False) -> Tensor:
        """Scores that rank the classes as the model does. `exact` keeps to float32."""
        self.queries += len(images)
        return self._averaged(lambda part: (self._scores(part, exact),), images)[0]

    def gradient(
        self, images: Tensor, loss: Loss, *per_example: Tensor, exact: bool = False, softness: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """The logits, and the gradient of `loss(logits, *per_example)`, which gives one value per example.

        With `softness`, gradient also flows through ReLUs that are closed by less than that share of their spread.
        """

        @torch.enable_grad()
        def work(part: Tensor, *arguments: Tensor) -> tuple[Tensor, Tensor]:
            part = part.detach().requires_grad_()
            logits = self._scores(part, exact, softness)
            (gradient,) = torch.autograd.grad(loss(logits, *arguments).sum(), part)
            self._classifier.cost.backwards += len(part)
            return logits.detach(), gradient.nan_to_num(0)

        logits, gradient = self._averaged(work, images, *per_example)
        return logits, gradient

    @torch.no_grad()
    def fooled(self, images: Tensor, labels: Tensor) -> Tensor:
        """Where the real model is clearly wrong; for a random one, on every draw. A search may stop there."""

        def work(part: Tensor, labels: Tensor) -> tuple[Tensor]:
            logits = self._classifier.forward(part, self._classifier.kernels).nan_to_num()
            top = logits.amax(1)
            lead = top - logits.gather(1, labels[:, None])[:, 0]
            clear = lead > _CLEAR_ERROR * (top - logits.median(1).values + top.abs())
            return ((clear | ((lead == 0) & (logits.argmax(1) != labels) & (not self.has_gradients))).float(),)

        return self._averaged(work, images, labels)[0] == 1

    @torch.no_grad()
    def seen(self, images: Tensor) -> Tensor:
        """The images as the model's first layer gets them, after any rounding; unchanged if that cannot be told."""

        def work(part: Tensor) -> tuple[Tensor]:
            survey = Survey()
            self._classifier.forward(part, self._classifier.kernels, survey)
            features = survey.first_layer_input
            fits = features is not None and features.numel() == part.numel() and not self.is_random
            return (features.reshape(part.shape).float() if features is not None and fits else part,)

        return self._classifier.in_batches(work, images)[0]

    def __call__(self, images: Tensor) -> Tensor:
        self.queries += len(images)
        return self._counted(self._scores(images, exact=True))

    def plain(self, images: Tensor) -> Tensor:
        """The model as it is, masking and all, for attacks whose standard figure is wanted."""
        self.queries += len(images)
        return self._counted(self._classifier.forward(images, self._classifier.kernels))

    def _counted(self, logits: Tensor) -> Tensor:
        if logits.requires_grad:
            logits.register_hook(self._count_backward)
        return logits

    def _count_backward(self, gradient: Tensor) -> None:
        self._classifier.cost.backwards += len(gradient)

    def _scores(self, images: Tensor, exact: bool, softness: float = 0.0) -> Tensor:
        fast = None if exact else self._low_precision
        return self._scores_with(fast, images, SoftGates(softness) if softness else None)

    def _scores_with(self, fast: Kernels | None, images: Tensor, gates: SoftGates | None = None) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=fast is not None and not fast.winograd):
            return self._findings.route.scores(self._classifier, images, fast or self._classifier.kernels, gates)

    @cached_property
    def _low_precision(self) -> Kernels | None:
        classifier = self._classifier
        if classifier.multiplications < _WORTH_LOW_PRECISION or not classifier.kernels or self.is_random:
            return None
        if has_fast_bfloat16(self.device):
            kernels = Kernels(torch.bfloat16, self.classes)
        elif has_slow_multiplication(self.device):
            kernels = Kernels(torch.float32, self.classes, winograd=True)
        else:
            return None
        compute, expected = partial(self._scores_with, kernels, classifier.sample), self._findings.sample_scores
        return kernels if classifier.reproduces(compute, _LOW_PRECISION_TOLERANCE, expected) else None

    def _averaged(self, work: Callable[..., tuple[Tensor, ...]], *rows: Tensor) -> tuple[Tensor, ...]:
        """`work` in batches. A random model gets each image as a batch of draws, seeded by that image alone."""
        if not self.is_random:
            return self._classifier.in_batches(work, *rows)
        means = []
        for index, key in enumerate(content_keys(rows[0], self._seed).tolist()):
            reseed(key, self.device)
            copies = (tensor[index].expand(DRAWS, *tensor.shape[1:]) for tensor in rows)
            means.append([draws.mean(0) for draws in self._classifier.in_batches(work, *copies)])
        return tuple(map(torch.stack, zip(*means, strict=True)))
