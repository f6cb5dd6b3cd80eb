"""An entry of a suite, built and fingerprinted."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from robustbench_lite.contract.data import Examples, View
from robustbench_lite.contract.errors import InputError, ModelFailure
from robustbench_lite.contract.plugins import Defense, Model, Plugin
from robustbench_lite.engine.adapter import adapt, lacks_normalisation, view_of
from robustbench_lite.engine.classifier import PROBE_IMAGES
from robustbench_lite.engine.isolation import reseed, set_eval
from robustbench_lite.loading.models import build_model, defend
from robustbench_lite.loading.user_code import fresh_imports
from robustbench_lite.registry import installed, plugin_named
from robustbench_lite.store.digests import file_digest, package_digest, plugin_digest
from robustbench_lite.store.files import key_of
from robustbench_lite.suite.grid import Subject


@dataclass(frozen=True)
class Built:
    module: nn.Module
    view: View
    sample: Tensor
    """The data set's first images, on which the model is probed."""
    weights_digest: str
    fingerprint: str
    """Changes with the weights, the settings, the code and any file that the code read."""
    identity: str
    """The part of that which every build must repeat. Libraries read some files only the first time."""
    flags: tuple[str, ...]


def build_subject(subject: Subject, examples: Examples) -> Built:
    # Seeded, so that a model without weights is the same in every worker.
    reseed(0, torch.device("cpu"))
    with fresh_imports(subject.folder) as touched:
        try:
            model = build_model(subject.model, subject.folder, subject.weights)
            bare = adapt(model, int(examples.labels.max()) + 1, subject.mean, subject.std, subject.output)
            module = defend(bare, subject.defenses, subject.folder)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise ModelFailure(f"Building it raised {type(error).__name__}: {error}") from error
        set_eval(module)
        weights, settings, view = _weights_digest(module), _settings(module), view_of(module)
        read = set(touched)
        sample = examples.images(0, min(PROBE_IMAGES, len(examples.labels)), view)
        touched.intersection_update(read)
        _run_once(module, sample)
    plugins: list[Plugin | None] = [plugin_named(installed(), Model, subject.model.name)]
    plugins += [plugin_named(installed(), Defense, ref.name) for ref in subject.defenses]
    refs = [subject.model, *subject.defenses]
    code = [plugin_digest(p) if p else package_digest(ref.name) for p, ref in zip(plugins, refs, strict=True)]
    # What a self-contained plugin reads is covered by its package, and differs between first and later uses.
    files = set() if all(p and p.self_contained for p in plugins) else touched
    sources = _contents({file for file in files if file.endswith(".py")})
    identity = key_of(list(map(str, refs)), subject.output, weights, settings, view.description, code, sources)
    flags = lacks_normalisation(model, subject.mean, subject.std)
    return Built(module, view, sample, weights, key_of(identity, _contents(files)), identity, flags)


def _run_once(module: nn.Module, sample: Tensor) -> None:
    """Let the model make any imports that it puts off. A failure shows, with its cause, when it is probed."""
    try:
        with torch.no_grad():
            module(sample.clone())
    except Exception:
        return


def _contents(files: set[str]) -> list[str]:
    return sorted(file_digest(Path(file)) for file in files if Path(file).is_file())


def _weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    loose = [value for inner in module.modules() for value in vars(inner).values()]
    for values in (*module.parameters(), *module.buffers(), *loose):
        if isinstance(values, Tensor) and not nn.parameter.is_lazy(values):
            digest.update(values.detach().cpu().to_dense().contiguous().flatten().view(torch.uint8).numpy().data)
        elif isinstance(values, np.ndarray) and values.dtype != object:
            digest.update(values.tobytes())
    return digest.hexdigest()


def _settings(module: nn.Module) -> list[object]:
    """Each module's class and plain numbers, which may have come from anywhere."""
    return [
        (type(inner).__name__, [value for value in vars(inner).values() if isinstance(value, int | float)])
        for inner in module.modules()
    ]
