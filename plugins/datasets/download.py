"""Fetching an archive into the cache."""

from pathlib import Path

import pooch
from filelock import FileLock

import robustbench_lite as rbl


def download(url: str, checksum: str) -> Path:
    """The folder that the tar archive unpacks to. A copy that fails its checksum is never kept."""
    folder, name = rbl.writable_folder("downloads"), url.rpartition("/")[2]
    try:
        with FileLock(folder / f"{name}.lock"):
            pooch.retrieve(url, checksum, name, folder, pooch.Untar(extract_dir=f"{name}.files"))
    except (OSError, ValueError) as error:
        raise rbl.InputError(f"Cannot download {url}; give your own copy with --data PATH. ({error})") from error
    return folder / f"{name}.files"
