"""Making any classifier follow the one convention: float32 images in, logits out."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from robustbench_lite.contract import flags
from robustbench_lite.contract.data import View
from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.wrappers import Normalized
from robustbench_lite.engine.isolation import borrowed


class Adapted(nn.Module):
    """A module, function or scikit-learn estimator as a module that returns one row of float32 scores per image."""

    def __init__(self, model: Any, label_count: int, output: int | str | None = None) -> None:
        super().__init__()
        owner = getattr(model, "__self__", None)
        if hasattr(owner, "classes_") or (isinstance(owner, nn.Module) and model.__name__ == "forward"):
            model = owner
        if not isinstance(model, nn.Module):
            model = _Function(_estimator_scores(model) if hasattr(model, "predict") else model)
        while isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(model, "_orig_mod"):
            model = model._orig_mod if hasattr(model, "_orig_mod") else model.module
        self.model, self.label_count, self.output = model, label_count, output
        weight = next(
            (tensor for tensor in (*model.parameters(), *model.buffers()) if tensor.is_floating_point()), None
        )
        self.dtype = torch.float32 if weight is None else weight.dtype

    def forward(self, images: Tensor) -> Tensor:
        scores = torch.as_tensor(_scores_in(self.model(images.to(self.dtype)), self.output), device=images.device)
        if scores.numel() == len(images):
            if scores.is_floating_point() and not torch.equal(scores, scores.round()):
                raise InputError(
                    "The model returns one number per image, but one score per class is needed. "
                    "For a binary model with logit z, return the two columns (0, z)."
                )
            # The last column takes any predicted class that the data does not have.
            return one_hot(scores.flatten().long().clamp(0, self.label_count), self.label_count + 1).float()
        rows = scores[None] if scores.ndim == 1 and len(images) == 1 else scores
        if rows.ndim < 2 or len(rows) != len(images) or rows.numel() != len(images) * rows.shape[1]:
            raise InputError(
                f"For {len(images)} images the model returns {tuple(scores.shape)}, not (images, classes)."
            )
        return rows.flatten(1).float()


def adapt(model: Any, label_count: int, mean: Any = (), std: Any = (), output: int | str | None = None) -> nn.Module:
    if not (callable(model) or hasattr(model, "predict")):
        raise InputError(
            f"A model must be an nn.Module, a function or an estimator, but this is a {type(model).__name__}."
        )
    adapted = Adapted(model, label_count, output)
    has_mean, has_std = _is_given(mean), _is_given(std)
    if not (has_mean or has_std):
        return adapted
    if isinstance(model, Normalized):
        raise InputError("This model already normalises its input. Remove `mean` and `std`, or it is done twice.")
    return Normalized(adapted, mean if has_mean else 0.0, std if has_std else 1.0)


def lacks_normalisation(model: Any, mean: Any, std: Any) -> tuple[str, ...]:
    """A flag for a library's model that was handed over bare: nearly all of them expect standardised images."""
    from_library = type(model).__module__.partition(".")[0] in ("timm", "torchvision", "transformers")
    return (flags.UNNORMALISED,) if from_library and not (_is_given(mean) or _is_given(std)) else ()


def _is_given(values: Any) -> bool:
    return values is not None and torch.as_tensor(values).numel() > 0


def view_of(model: Any) -> View:
    """How the model wants its images: its own `view`, else as many channels as its first convolution takes."""
    modules = list(model.modules()) if isinstance(model, nn.Module) else []
    for module in modules:
        if isinstance(view := getattr(module, "view", None), View):
            return view
    channels = next((module.in_channels for module in modules if isinstance(module, nn.Conv2d)), None)
    return View(channels=channels if channels in (1, 3) else None)


def _scores_in(output: Any, key: int | str | None) -> Any:
    if isinstance(output, Tensor | np.ndarray):
        return output
    if key is None and hasattr(output, "logits"):
        return output.logits
    if isinstance(output, Mapping):
        parts = dict(output)
    elif isinstance(output, tuple | list):
        parts = dict(enumerate(output)) | dict(zip(getattr(output, "_fields", ()), output, strict=False))
    else:
        parts = dict(getattr(output, "__dict__", {}))
    if (chosen := "logits" if key is None else key) in parts:
        return parts[chosen]
    matrices = {id(part): part for part in parts.values() if getattr(part, "ndim", 0) == 2}
    if key is None and len(matrices) == 1:
        return next(iter(matrices.values()))
    shapes = ", ".join(f"{name}: {tuple(getattr(part, 'shape', ()))}" for name, part in list(parts.items())[:8])
    raise InputError(
        f"The model returns a {type(output).__name__} ({shapes}), and it is not clear which part is the logits. "
        "Choose one by index or key with `output`, in the suite entry or in rbl.evaluate."
    )


class _Function(nn.Module):
    """A function of tensors or, if it cannot take those, of NumPy arrays."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.function = lambda images: function(images)  # a bare module here would be registered as a child
        self.wants_numpy = False
        self.reached: set[nn.Module] | None = None

    def forward(self, images: Tensor) -> Any:
        if self.reached is None:
            return self._first_call(images)
        if self.wants_numpy:
            return self.function(images.detach().cpu().numpy())
        modes = [module.training for module in self.reached]
        try:
            for module in self.reached:
                module.training = False
            return self.function(images)
        finally:
            for module, training in zip(self.reached, modes, strict=True):
                module.training = training

    def _first_call(self, images: Tensor) -> Any:
        """Find the modules that the function closes over, so that they too run in eval mode."""
        entered: dict[nn.Module, Any] = {}

        def enter(module: nn.Module, _: object) -> None:
            if module not in entered:
                entered[module] = borrowed(module, None)
                entered[module].__enter__()

        try:
            with nn.modules.module.register_module_forward_pre_hook(enter):
                self.function(images)
        except TypeError, AttributeError:
            self.wants_numpy = True
        finally:
            for context in reversed(entered.values()):
                context.__exit__(None, None, None)
        self.reached = {inner for module in entered for inner in module.modules()}
        return self.forward(images)


def _estimator_scores(estimator: Any) -> Callable[[Any], Any]:
    def scores(images: Any) -> Any:
        rows = images.detach().cpu().flatten(1).numpy()
        predicted = np.asarray(estimator.predict(rows))
        method = getattr(estimator, "decision_function", None) or getattr(estimator, "predict_proba", None)
        if method is None:
            return predicted if predicted.ndim == 2 else predicted.astype(np.int64)
        known = np.asarray(method(rows), np.float32)
        if known.ndim == 1:
            known = np.stack([np.zeros_like(known), known], 1)
        classes = np.asarray(estimator.classes_).astype(np.int64)
        table = np.repeat(known.min(1, keepdims=True), classes.max() + 1, 1)
        table[:, classes] = known
        # An SVM's vote can disagree with its scores on ties, and `predict` has the last word.
        disputed = np.flatnonzero(table.argmax(1) != predicted.astype(np.int64))
        table[disputed, predicted[disputed].astype(np.int64)] = np.nextafter(table[disputed].max(1), np.inf)
        return table

    return scores
