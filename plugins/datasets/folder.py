"""Images on disk: in class folders, or beside a file of labels."""

import os
from pathlib import Path

from PIL import Image
from pydantic import PositiveInt

import robustbench_lite as rbl

from .class_names import IMAGENET_CLASSES, class_indices
from .image_files import ImageFiles
from .label_files import read_labels

_LABEL_WORDS = ("label", "val", "ground_truth", "solution")
_LAYOUTS = (
    "a folder of class folders (for ImageNet, named like n01440764), a flat folder with its label file, "
    "or a CSV file with the columns 'file' and 'label'"
)


def folder(
    split: str,
    *,
    path: Path,
    labels: Path | None = None,
    classes: list[str] | Path | None = None,
    resize: PositiveInt | None = None,
    crop: PositiveInt | None = None,
    train: Path | None = None,
) -> rbl.Examples:
    """`resize` and `crop` apply to models that bring no preprocessing of their own."""
    if split == "train":
        if train is None:
            raise rbl.InputError("This needs training images. Give the data set a `train` path.")
        path, labels = train, None
    if not path.exists():
        raise rbl.InputError(f"There is no {path}. The data must be {_LAYOUTS}.")
    root, labels = (path, labels) if path.is_dir() else (path.parent, path)
    images = _images_under(root)
    labels = labels or _label_file(root, images)
    named = read_labels(labels, images) if labels else _by_folder(root, images)
    if not named:
        raise rbl.InputError(f"{path} holds no labelled images. The data must be {_LAYOUTS}.")
    indices, count = class_indices(list(named.values()), classes, labels or root)
    return ImageFiles(list(named), indices, count, _centre_crop(resize, crop))


def imagenet(
    split: str,
    *,
    path: Path | None = None,
    labels: Path | None = None,
    resize: PositiveInt = 256,
    crop: PositiveInt = 224,
    train: Path | None = None,
) -> rbl.Examples:
    if path is None:
        raise rbl.InputError(f"ImageNet cannot be shipped. Give your validation images with --data PATH: {_LAYOUTS}.")
    examples = folder(split, path=path, labels=labels, resize=resize, crop=crop, train=train)
    if examples.classes not in (None, IMAGENET_CLASSES):
        raise rbl.InputError(f"The classes in {path} are not ImageNet's. Name them like n01440764, or by index from 0.")
    examples.classes = IMAGENET_CLASSES
    return examples


def _images_under(root: Path) -> list[Path]:
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    suffixes -= {".h5", ".hdf", ".eps", ".ps", ".mpg", ".mpeg"}
    found = []
    for place, folders, files in os.walk(root, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        found += [
            Path(place, name) for name in files if not name.startswith(".") and Path(name).suffix.lower() in suffixes
        ]
    return sorted(found)


def _label_file(root: Path, images: list[Path]) -> Path | None:
    tables = [f for f in sorted(root.iterdir()) if f.suffix.lower() in (".csv", ".tsv", ".txt") and f.name[0] != "."]
    named = [file for file in tables if any(word in file.stem.lower() for word in _LABEL_WORDS)]
    if len({image.relative_to(root).parts[0] for image in images if image.parent != root}) > 1:
        # Beside class folders, a text file is more likely a list of class names.
        return next((file for file in named if file.suffix.lower() != ".txt"), None)
    candidates = named or [file for file in tables if file.suffix.lower() != ".txt"]
    if len(candidates) > 1:
        raise rbl.InputError(
            f"{root} has several label files: {', '.join(f.name for f in candidates)}. Give one as the path."
        )
    return candidates[0] if candidates else None


def _by_folder(root: Path, images: list[Path]) -> dict[Path, str]:
    if loose := [image for image in images if image.parent == root]:
        raise rbl.InputError(f"{loose[0]} has no class. The data must be {_LAYOUTS}.")
    named = {image: image.relative_to(root).parts[0] for image in images}
    if splits := sorted({"train", "val", "test"} & {name.lower() for name in named.values()} - {"train"}):
        raise rbl.InputError(f"{root} holds splits, not classes. Give {root / splits[0]} as the path.")
    return named


def _centre_crop(resize: int | None, crop: int | None) -> rbl.View:
    if (side := crop or resize) is None:
        return rbl.View()
    from torchvision import transforms  # seconds to import

    steps = transforms.Compose([transforms.Resize(resize or side), transforms.CenterCrop(side)])
    return rbl.View(steps, (side, side), description=f"resize {resize or side}, crop {side}")
