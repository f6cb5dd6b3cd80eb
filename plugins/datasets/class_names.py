"""From the names that people give classes to the model's indices."""

import re
from collections.abc import Sequence
from pathlib import Path

import robustbench_lite as rbl

from .label_files import read_text

IMAGENET_CLASSES = 1000
WNID = re.compile(r"n\d{8}", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d{1,9}(?:\.\d*|,0{1,2})?(?:[eE][-+]?\d{1,2})?")


def imagenet_wnids() -> list[str]:
    return (Path(__file__).parent / "imagenet_wnids.txt").read_text().split()


def class_indices(names: Sequence[str], classes: list[str] | Path | None, source: Path) -> tuple[list[int], int | None]:
    """Each name's index, and how many outputs a model needs for those indices to be right, if that matters."""
    distinct = sorted(set(names))
    if isinstance(classes, Path) and classes.name.lower() == "sorted" and not classes.exists():
        order = distinct
    elif isinstance(classes, Path):
        order = [line.strip() for line in read_text(classes).splitlines() if line.strip()]
    elif classes is not None:
        order = classes
    elif any(WNID.fullmatch(name) for name in distinct):
        order = imagenet_wnids()
    elif any(_NUMBER.fullmatch(name) for name in distinct):
        return [_whole_number(name, source) for name in names], None
    else:
        # Sorted, as by torchvision's ImageFolder. That holds only if no class is absent, hence the count.
        order = sorted({name.lower(): name for name in reversed(distinct)}.values())
    index = {name.lower(): place for place, line in enumerate(order) for name in (line, *WNID.findall(line))}
    for name in distinct:
        if name.lower() not in index:
            raise rbl.InputError(
                f"{source}: '{name}' is not one of the {len(order)} classes ({', '.join(order[:3])}, ...). "
                "List the model's classes in order as `classes`, or write `classes: sorted`."
            )
    return [index[name.lower()] for name in names], len(order)


def _whole_number(name: str, source: Path) -> int:
    value = float(name.replace(",", ".")) if _NUMBER.fullmatch(name) else -1.0
    if not (0 <= value < 2**31 and value.is_integer()):
        raise rbl.InputError(
            f"{source}: the class '{name}' is not an index from 0 up, as the others are. "
            "If these are names, list the model's classes in order as `classes`."
        )
    return int(value)
