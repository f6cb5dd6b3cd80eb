"""Adversarial examples in a lossless file, with all that is needed to recheck them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustbench_lite.contract.errors import InputError
from robustbench_lite.store.files import pack, unpack, write_whole

_ARRAYS = ("originals", "adversarial", "labels", "robust")


@dataclass(frozen=True)
class Evidence:
    originals: NDArray[np.float32]
    adversarial: NDArray[np.float32]
    labels: NDArray[np.int64]
    robust: NDArray[np.bool_]
    claim: dict[str, Any]
    """`norm`, `eps`, `seed` and `attack`; from a suite also `entry` and the first example's index, `start`."""

    def save(self, path: Path) -> None:
        write_whole(path, pack({name: getattr(self, name) for name in _ARRAYS} | {"claim": json.dumps(self.claim)}))

    @classmethod
    def load(cls, path: Path) -> Evidence:
        try:
            arrays = unpack(path.read_bytes())
            return cls(**{name: arrays[name] for name in _ARRAYS}, claim=json.loads(arrays["claim"].item()))
        except Exception as error:
            raise InputError(f"{path} is not a whole export of adversarial examples: {error}") from error
