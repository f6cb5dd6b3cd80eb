"""Running on the caller's model and torch state, and leaving both as they were."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

# Just under the largest block that glibc will take as a reason to keep freed memory.
_LARGE_BLOCK = 31 << 20


@contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """True float32 with gradients on, whatever the caller's context, and random generators restored afterwards."""
    # Freeing one large block stops glibc returning activations to the system, to be faulted in again each pass.
    torch.empty(_LARGE_BLOCK, dtype=torch.uint8, device="cpu")
    backends: Any = torch.backends
    cudnn = backends.cudnn
    with ExitStack() as stack:
        for backend in (backends.cuda.matmul, cudnn.conv, cudnn.rnn, backends.mkldnn.matmul, backends.mkldnn.conv):
            stack.enter_context(overridden(backend, "fp32_precision", "ieee"))
        # Otherwise cuDNN's choice and order of sums vary, and one seed gives several results.
        stack.enter_context(overridden(cudnn, "deterministic", True))
        stack.enter_context(overridden(cudnn, "benchmark", False))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        accelerators = [] if device.type == "cpu" else [device]
        stack.enter_context(torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        # Not an autocast context: inside one, autocast keeps its copies of the weights, and training would stall.
        stack.callback(torch.set_autocast_enabled, device.type, torch.is_autocast_enabled(device.type))
        torch.set_autocast_enabled(device.type, False)
        yield


@contextmanager
def overridden(backend: object, setting: str, value: object) -> Iterator[None]:
    before = getattr(backend, setting)
    setattr(backend, setting, value)
    try:
        yield
    finally:
        setattr(backend, setting, before)


def reseed(seed: int, device: torch.device) -> None:
    """Seed every global generator that a model might draw from."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        # Not torch.manual_seed, which also seeds the caller's other GPUs.
        with torch.accelerator.device_index(device.index):
            torch.get_device_module(device).manual_seed(seed)


def generator_states() -> tuple[object, ...]:
    _, words, *position = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), position, torch.get_rng_state().numpy().tobytes()


def set_eval(model: nn.Module) -> None:
    # The flag is set directly because exported programs refuse eval().
    for module in model.modules():
        module.training = False


@contextmanager
def borrowed(model: nn.Module, device: torch.device | None) -> Iterator[None]:
    """The model in eval mode on `device`, then each of its modules back in its own mode and place."""
    modes = [(module, module.training) for module in model.modules()]
    home = next((tensor.device for tensor in (*model.parameters(), *model.buffers())), None)
    moves = device is not None and home is not None and home != device
    try:
        set_eval(model)
        if moves:
            model.to(device)
        yield
    finally:
        if moves:
            model.to(home)
        for module, training in modes:
            module.training = training
