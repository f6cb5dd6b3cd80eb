"""A model ready to run: probed once, counted, and fed in batches that fit."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from robustbench_lite.contract.errors import InputError, ModelFailure, RunError
from robustbench_lite.engine.devices import is_out_of_memory
from robustbench_lite.engine.isolation import generator_states, reseed
from robustbench_lite.engine.kernels import Kernels
from robustbench_lite.engine.tracing import Survey

PROBE_IMAGES = 4
# One image with more values than this tells as much, and several would cost as much as a small attack.
_SMALL_IMAGE = 50_000
# On a CPU a batch is fastest while its largest activation stays in cache; an accelerator needs much more to be busy.
_ACTIVATION_VALUES = {"cpu": 3 << 20}
_ACCELERATOR_ACTIVATION_VALUES = 1 << 27
_BATCH_RANGE = (4, 1000)
_RANDOMNESS_TRIALS = 16


@dataclass
class Cost:
    """Examples through the model."""

    forwards: int = 0
    backwards: int = 0


class Classifier:
    def __init__(self, module: nn.Module, sample: Tensor, batch_size: int | None = None) -> None:
        probed = PROBE_IMAGES if sample[0].numel() <= _SMALL_IMAGE else 1
        self.module, self.sample, self.device = module, sample[:probed], sample.device
        self.cost = Cost()
        self.survey = Survey()
        self.sample_output = self._first_pass()
        self.classes = self.sample_output.shape[1]
        self.multiplications = self.survey.multiplications // len(self.sample)
        values = max(self.survey.largest, self.sample.numel()) // len(self.sample)
        fitting = _ACTIVATION_VALUES.get(self.device.type, _ACCELERATOR_ACTIVATION_VALUES) // values
        self.batch_size = batch_size or min(max(fitting, _BATCH_RANGE[0]), _BATCH_RANGE[1])
        self.kernels: TorchFunctionMode | None = Kernels(torch.float32, self.classes)
        if not self.reproduces(lambda: self.forward(self.sample, self.kernels), tolerance=1e-4):
            self.kernels = None
        self.is_random = self._varies()

    def forward(self, images: Tensor, *modes: TorchFunctionMode | None) -> Tensor:
        self.cost.forwards += len(images)
        with ExitStack() as stack:
            # A copy, since some models normalise their input in place.
            images = images.clone()
            for mode in filter(None, modes):
                stack.enter_context(mode)
            return self.module(images)

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """The real output, in float32."""
        return self.in_batches(lambda part: (self.forward(part, self.kernels),), images)[0]

    def in_batches(self, work: Callable[..., tuple[Tensor, ...]], *rows: Tensor) -> tuple[Tensor, ...]:
        """`work` over equal slices of `rows`. When memory runs out the batch is halved, for good."""
        parts, start, count = [], 0, len(rows[0])
        while start < count:
            batches_left = -((start - count) // self.batch_size)
            size = -((start - count) // batches_left)
            try:
                parts.append(work(*(tensor[start : start + size] for tensor in rows)))
                start += size
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise RunError("The model runs out of memory on a single image.") from error
                self.batch_size = size // 2
        return parts[0] if len(parts) == 1 else tuple(map(torch.cat, zip(*parts, strict=True)))

    @torch.no_grad()
    def reproduces(self, compute: Callable[[], Tensor], tolerance: float, expected: Tensor | None = None) -> bool:
        """Whether another way of running the sample works, and gives the same output up to a share of its spread."""
        expected = self.sample_output if expected is None else expected
        reseed(0, self.device)
        try:
            return _close(compute(), expected, tolerance)
        except RuntimeError, TypeError:
            return False

    @torch.no_grad()
    def _first_pass(self) -> Tensor:
        reseed(0, self.device)
        before = generator_states()
        try:
            output = self.forward(self.sample, self.survey)
        except InputError:
            raise
        except Exception as error:
            if is_out_of_memory(error) and len(self.sample) > 1:
                self.sample, self.survey = self.sample[:1], Survey()
                return self._first_pass()
            shape = tuple(self.sample.shape)
            raise ModelFailure(f"The model fails on images shaped {shape}: {type(error).__name__}: {error}") from error
        if not isinstance(output, Tensor) or output.ndim != 2:
            raise InputError("The defended model must return logits shaped (images, classes).")
        self._draws_numbers = before != generator_states() or self.device.type != "cpu"
        return output

    @torch.no_grad()
    def _varies(self) -> bool:
        # A model with a generator of its own has already failed to reproduce itself, and so has no kernels.
        for trial in range(1, 1 + (_RANDOMNESS_TRIALS if self._draws_numbers or self.kernels is None else 0)):
            reseed(trial, self.device)
            if not _close(self.forward(self.sample), self.sample_output, 1e-5):
                return True
        return False


def _close(output: Tensor, expected: Tensor, tolerance: float) -> bool:
    finite = expected[expected.isfinite()]
    spread = (finite.max() - finite.min()).item() if len(finite) else 0.0
    return output.shape == expected.shape and torch.allclose(output, expected, 1e-6, tolerance * spread, equal_nan=True)
