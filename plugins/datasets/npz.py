"""Images and labels in an .npz file."""

from pathlib import Path

import numpy as np

import robustbench_lite as rbl


def npz(split: str, *, path: Path, train: Path | None = None) -> rbl.Examples:
    file = train if split == "train" and train else path
    pairs = [(f"x_{split}", f"y_{split}"), (f"{split}_images", f"{split}_labels")]
    if split == "test" or train:
        pairs += [("images", "labels"), ("x", "y"), ("data", "labels"), ("data", "targets"), ("arr_0", "arr_1")]
    try:
        with np.load(file) as archive:
            keys = {key.lower(): key for key in archive}
            arrays = next(([archive[keys[key]] for key in pair] for pair in pairs if set(pair) <= set(keys)), None)
    except Exception as error:
        raise rbl.InputError(f"Cannot read {file} as an .npz file: {error}") from error
    if arrays is None:
        wanted = "'images' and 'labels'" if len(pairs) > 2 else "'x_train' and 'y_train', or another file as `train`"
        raise rbl.InputError(f"{file} holds {', '.join(keys.values())}, but the {split} split needs {wanted}.")
    return rbl.Arrays(*arrays)
