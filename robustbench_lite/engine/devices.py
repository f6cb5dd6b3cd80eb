"""Choosing a device, and what it is good at."""

import torch

from robustbench_lite.contract.errors import InputError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device; by default CUDA, else MPS, else the CPU."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    if name is None or name == "auto":
        return torch.device(present[0])
    try:
        device = torch.device(str(name).lower())
    except RuntimeError as error:
        raise InputError(f"Unknown device '{name}'. Write cpu, mps, cuda or cuda:N.") from error
    if (device.index or 0) >= counts.get(device.type, 0):
        raise InputError(f"The device '{name}' is not available. This machine has: {', '.join(present)}.")
    return device


def list_devices(names: str | None) -> list[torch.device]:
    """The devices in a comma-separated list. By default, and for plain 'cuda', every visible GPU."""
    devices = [pick_device(name.strip()) for name in (names or "auto").split(",")]
    if devices == [torch.device("cuda")]:
        return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    if len({device.type for device in devices}) > 1:
        raise InputError(f"The devices '{names}' are of several kinds, whose figures may differ. Choose one kind.")
    return devices


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    return device.type


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_slow_multiplication(device: torch.device) -> bool:
    """Whether arithmetic, not memory, limits a convolution, so that it pays to trade one for the other."""
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU and MPS allocators raise a plain RuntimeError.
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(p in str(error).lower() for p in phrases)
