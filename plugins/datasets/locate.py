"""Finding a data set's files from any of the folders that people point at."""

from collections.abc import Sequence
from pathlib import Path

import robustbench_lite as rbl


def locate(path: Path, names: Sequence[str], subfolders: Sequence[str]) -> Path:
    for folder in (path, *(path / subfolder for subfolder in subfolders)):
        for name in names:
            if (folder / name).is_file():
                return folder / name
    raise rbl.InputError(f"There is no file '{names[0]}' in {path}, nor in its folder {subfolders[-1]}.")
