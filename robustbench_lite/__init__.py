"""How robust is an image classifier, really? This module is the whole public API.

Names load on first use, so that commands which run no model never import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from robustbench_lite.contract.errors import InputError, RefereeError, RunError, nearest, require
from robustbench_lite.contract.plugins import API_VERSION, Attack, Dataset, Defense, Model, SuiteFile, hookimpl

if TYPE_CHECKING:
    from robustbench_lite.contract.arrays import Arrays
    from robustbench_lite.contract.batch import Batch
    from robustbench_lite.contract.data import Examples, View, fair_order
    from robustbench_lite.contract.threat import Threat
    from robustbench_lite.contract.training import Training
    from robustbench_lite.contract.wrappers import Normalized, Preprocessed
    from robustbench_lite.engine.devices import has_fast_bfloat16
    from robustbench_lite.engine.oracle import Oracle
    from robustbench_lite.evaluation import Result, evaluate
    from robustbench_lite.loading.datasets import load_dataset
    from robustbench_lite.loading.models import load_model
    from robustbench_lite.loading.training import trained
    from robustbench_lite.run.session import run_suite
    from robustbench_lite.store.cache import writable_folder

_LAZY = {
    "Arrays": "contract.arrays",
    "Batch": "contract.batch",
    "Examples": "contract.data",
    "Normalized": "contract.wrappers",
    "Oracle": "engine.oracle",
    "Preprocessed": "contract.wrappers",
    "Result": "evaluation",
    "Threat": "contract.threat",
    "Training": "contract.training",
    "View": "contract.data",
    "evaluate": "evaluation",
    "has_fast_bfloat16": "engine.devices",
    "fair_order": "contract.data",
    "load_dataset": "loading.datasets",
    "load_model": "loading.models",
    "run_suite": "run.session",
    "trained": "loading.training",
    "writable_folder": "store.cache",
}

__all__ = [
    "API_VERSION",
    "Arrays",
    "Attack",
    "Batch",
    "Dataset",
    "Defense",
    "Examples",
    "InputError",
    "Model",
    "Normalized",
    "Oracle",
    "Preprocessed",
    "RefereeError",
    "Result",
    "RunError",
    "SuiteFile",
    "Threat",
    "Training",
    "View",
    "evaluate",
    "fair_order",
    "has_fast_bfloat16",
    "hookimpl",
    "load_dataset",
    "load_model",
    "nearest",
    "require",
    "run_suite",
    "trained",
    "writable_folder",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("robustbench-lite")
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
