"""Reading a file that gives each image its class."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import robustbench_lite as rbl

_FILE_COLUMNS = (
    "file",
    "filename",
    "filepath",
    "path",
    "image",
    "imagepath",
    "imagename",
    "imageid",
    "img",
    "name",
    "id",
)
_LABEL_COLUMNS = (
    "label",
    "labels",
    "truelabel",
    "class",
    "classid",
    "wnid",
    "synset",
    "predictionstring",
    "category",
    "target",
    "y",
)


def read_text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise rbl.InputError(f"Cannot read {file} as UTF-8 text: {error}") from error


def read_labels(file: Path, images: Sequence[Path]) -> dict[Path, str]:
    """The listed images and their classes, in the file's order. `images` are those that it may refer to."""
    rows = _rows(read_text(file))
    if rows and all(len(cells) == 1 for _, cells in rows):
        return _one_per_image(file, [cells[0] for _, cells in rows], images)
    rows, file_column, label_column = _below_header(rows, file)
    known = _spellings(images)
    labels: dict[Path, str] = {}
    for line, cells in rows:
        name, label = (cells[column] if column < len(cells) else "" for column in (file_column, label_column))
        if not (name and label):
            raise rbl.InputError(f"{file}:{line}: this row needs both an image and a label.")
        direct = file.parent / name.replace("\\", "/")
        image = direct if direct.is_file() else known.get(_folded(name))
        if image is None:
            raise rbl.InputError(f"{file}:{line}: there is no image '{name}', or there are several.")
        # Kaggle's file follows each class with its bounding boxes.
        label = label[:9] if re.match(r"n\d{8} ", label) else label
        if labels.setdefault(image, label) != label:
            raise rbl.InputError(f"{file}:{line}: '{name}' is labelled both '{labels[image]}' and '{label}'.")
    return labels


def _rows(text: str) -> list[tuple[int, list[str]]]:
    """Line numbers and cells, without blank rows and comments."""
    lines = text.splitlines()
    # The separator is the one on most lines; a comma may be a decimal mark, and a space part of a name.
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;|,"}
    mark = max(counts, key=lambda mark: counts[mark])
    mark = mark if 2 * counts[mark] >= sum(bool(line.strip()) for line in lines) else " "
    reader = csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells if mark != " " or cell]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith(("# ", "sep="))]


def _below_header(rows: list[tuple[int, list[str]]], file: Path) -> tuple[list[tuple[int, list[str]]], int, int]:
    for index, (_, cells) in enumerate(rows[:20]):
        titles = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
        found = [
            next((titles.index(name) for name in names if name in titles), None)
            for names in (_FILE_COLUMNS, _LABEL_COLUMNS)
        ]
        if found[0] is not None and found[1] is not None:
            return [row for row in rows[index + 1 :] if row[1] != cells], found[0], found[1]
    if rows and len(rows[0][1]) == 2:
        return rows, 0, 1
    raise rbl.InputError(f"{file} needs a header with the columns 'file' and 'label', and one row for each image.")


def _spellings(images: Sequence[Path]) -> dict[str, Path]:
    """Each unambiguous way to refer to an image."""
    pairs = [(_folded(text), i) for i in images for text in {i.name, i.stem, "/".join(i.parts[-2:])}]
    counts = Counter(text for text, _ in pairs)
    return {text: image for text, image in pairs if counts[text] == 1}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").lower().removeprefix("./")


def _one_per_image(file: Path, labels: list[str], images: Sequence[Path]) -> dict[Path, str]:
    """ImageNet's own lists: line n labels validation image n."""
    numbers = [re.search(r"val_(\d{8})", image.name) for image in images]
    places = [int(number[1]) for number in numbers if number]
    if len(places) < len(images) or max(places, default=0) > len(labels):
        raise rbl.InputError(f"{file} has one column. Give it two, 'file' and 'label'.")
    if labels[0].isdigit():
        # The development kit numbers the classes in an order that no model uses.
        meta = file.with_name("meta.mat")
        if not meta.is_file():
            raise rbl.InputError(f"{file} holds the development kit's class numbers. Put its meta.mat beside it.")
        from scipy.io import loadmat

        wnids = {str(synset[0]): str(synset[1]) for synset in loadmat(meta, squeeze_me=True)["synsets"]}
        labels = [wnids.get(label, f"number {label}") for label in labels]
    return {image: labels[place - 1] for image, place in zip(images, places, strict=True)}
