"""Conformance checks for plugin authors. Each raises an AssertionError that says what is wrong.

A check takes an installed plugin's name or the function itself, followed by the plugin's parameters.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robustbench_lite.contract.errors import InputError, RunError
from robustbench_lite.engine.adapter import adapt
from robustbench_lite.engine.classifier import Classifier
from robustbench_lite.engine.isolation import borrowed, isolated
from robustbench_lite.evaluation import evaluate
from robustbench_lite.loading.models import defend, load_model
from robustbench_lite.suite.specs import read_ref

MNIST_SHAPE = (1, 28, 28)
_CPU = torch.device("cpu")


def check_model(model: Any, shape: tuple[int, int, int] = MNIST_SHAPE, **parameters: Any) -> None:
    """`model` is a module or a name. It must give finite logits, leave its input alone, and treat images singly."""
    module = adapt(load_model({"name": model, **parameters}) if isinstance(model, str) else model, 10)
    images = _images(shape, 8)
    with isolated(_CPU), borrowed(module, _CPU), torch.no_grad():
        try:
            classifier = Classifier(module, images)
        except InputError as error:
            raise AssertionError(str(error)) from error
        given, state = images.clone(), [tensor.clone() for tensor in module.state_dict().values()]
        logits = module(given)
        _expect(torch.equal(given, images), "It changes its input in place.")
        _expect(bool(logits.isfinite().all()), "It returns NaN or infinite logits.")
        after = module.state_dict().values()
        _expect(
            len(after) == len(state) and all(map(torch.equal, state, after, strict=True)),
            "Its weights or statistics change as it runs.",
        )
        if not classifier.is_random:
            alone = torch.cat([module(image[None].clone()) for image in images])
            tolerance = 1e-3 * float(logits.max() - logits.min())
            _expect(
                torch.allclose(alone, logits, atol=tolerance), "An image's logits depend on the others in its batch."
            )


def check_defense(
    defense: str | Callable[..., nn.Module], shape: tuple[int, int, int] = MNIST_SHAPE, **parameters: Any
) -> None:
    """The defended model must pass `check_model`, leave the bare model as it was, and be open to attack."""
    bare, images = _linear_model(shape), _images(shape, 8)
    before = bare(images)
    if isinstance(defense, str):
        defended = defend(bare, [read_ref({"name": defense, **parameters})], Path.cwd())
    else:
        defended = defense(bare, **parameters)
    _expect(isinstance(defended, nn.Module), "A defense must return an nn.Module.")
    check_model(defended, shape)
    _expect(torch.equal(bare(images), before), "It alters the model that it is given; wrap that, or copy it.")
    result = evaluate(defended, (images, before.argmax(1)), eps=1)
    _expect(
        result.robust_accuracy < 0.5,
        "It survives an attacker who may replace the whole image, so it blocks the attack.",
    )


def check_attack(attack: str | Callable[..., Tensor], norm: str = "linf", eps: float = 0.1, **parameters: Any) -> None:
    """It must keep to the ball, break a linear model that is easy to break, and not depend on an example's batch."""
    model, images = _linear_model((3, 8, 8)), _images((3, 8, 8), 32)
    labels = model(images).argmax(1)

    def run(rows: slice) -> Any:
        data = (images[rows], labels[rows])
        return evaluate(model, data, attack=attack, norm=norm, eps=eps, training=(images, labels), **parameters)

    try:
        whole, part = run(slice(None)), run(slice(8, 16))
    except RunError as error:
        raise AssertionError(str(error)) from error
    _expect(whole.robust_accuracy < 1, "It breaks no example of a linear model with random weights.")
    same = torch.allclose(whole.adversarial[8:16], part.adversarial, atol=1e-3)
    _expect(same, "An example's result depends on its batch. Draw random numbers with `batch.rand`.")


def _images(shape: tuple[int, ...], count: int) -> Tensor:
    return torch.rand(count, *shape, generator=torch.Generator().manual_seed(0))


def _linear_model(shape: tuple[int, ...]) -> nn.Module:
    weight = _images((*shape, 10), 1).view(-1, 10).T - 0.5
    layer = nn.utils.skip_init(nn.Linear, weight.shape[1], 10)
    layer.load_state_dict({"weight": weight, "bias": -weight.sum(1) / 2})
    return nn.Sequential(nn.Flatten(), layer).requires_grad_(False)


def _expect(holds: bool, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)
