"""Files from the Hugging Face hub."""

import hashlib
import re
import sys
from pathlib import Path

import robustbench_lite as rbl


def fetch(repository: str, revision: str | None) -> Path:
    """The folder that holds a model's settings and safetensors weights."""
    hub = rbl.require("huggingface_hub", "robustbench-lite[timm]")
    if not sys.stderr.isatty():
        hub.utils.disable_progress_bars()
    try:
        folder = Path(hub.snapshot_download(repository, revision=revision, allow_patterns=["*.json", "*.safetensors"]))
    except Exception as error:
        raise rbl.InputError(f"Cannot download '{repository}' from the Hugging Face hub: {error}") from error
    discard_if_corrupt(folder)
    return folder


def discard_if_corrupt(folder: Path) -> None:
    # The hub names each large file by its SHA-256, but checks only its length.
    for link in folder.glob("*.safetensors"):
        blob = link.resolve()
        with blob.open("rb") as file:
            sound = (
                not re.fullmatch("[0-9a-f]{64}", blob.name)
                or hashlib.file_digest(file, "sha256").hexdigest() == blob.name
            )
        if not sound:
            link.unlink()
            blob.unlink()
            raise rbl.InputError(
                f"The download {link} failed its checksum and was deleted. Run again to fetch it anew."
            )
