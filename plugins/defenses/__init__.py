"""The built-in defenses."""

import robustbench_lite as rbl

_DEFENSES = {
    "round": ("rounding:round_pixels", "Rounds each channel to a multiple of `interval`"),
    "blur": ("blur:blur", "Gaussian blur"),
    "jpeg": ("jpeg:jpeg", "JPEG compression"),
    "noise": ("photometric:noise", "Fresh Gaussian noise on every call"),
    "brightness": ("photometric:brightness", "Adds a constant"),
    "contrast": ("photometric:contrast", "Scales each image about its mean"),
    "jitter": ("jitter:jitter", "A random rotation, scaling and shift on every call"),
    "autoencoder": ("autoencoder:autoencoder", "A denoising autoencoder for MNIST, trained on first use"),
}


@rbl.hookimpl
def register_plugins() -> list[rbl.Defense]:
    return [
        rbl.Defense(name, f"{__name__}.{code}", summary, self_contained=True)
        for name, (code, summary) in _DEFENSES.items()
    ]
