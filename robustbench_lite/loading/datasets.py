"""From a data set's name and parameters to its examples."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from robustbench_lite.contract.data import Examples
from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.plugins import Dataset
from robustbench_lite.registry import installed, load_target
from robustbench_lite.suite.parameters import bind
from robustbench_lite.suite.schema import Ref
from robustbench_lite.suite.specs import read_ref


def dataset_reader(ref: Ref, folder: Path) -> Callable[[str], Examples]:
    """What reads a split, with its parameters checked."""
    read = load_target(installed().find(Dataset, ref.name))
    return partial(read, **bind(read, ref, folder, 1))


def open_dataset(ref: Ref, folder: Path, split: str) -> Examples:
    examples = dataset_reader(ref, folder)(split)
    if not len(examples.labels):
        raise InputError(f"The data set '{ref.name}' has no examples.")
    return examples


def load_dataset(spec: str | dict[str, Any], split: str = "test") -> Examples:
    """A data set, named as in a suite."""
    return open_dataset(read_ref(spec), Path.cwd(), split)
