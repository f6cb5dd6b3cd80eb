"""Writing files so that a crash or a full disk never leaves half of one."""

import hashlib
import io
import json
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustbench_lite.contract.errors import RunError

Arrays = dict[str, NDArray[Any]]


def write_whole(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}. Earlier results are intact.") from error


def pack(arrays: Mapping[str, Any], compress: bool = False) -> bytes:
    """An .npz file. Its checksums catch a truncated or damaged copy."""
    buffer = io.BytesIO()
    save: Any = np.savez_compressed if compress else np.savez
    save(buffer, **arrays)
    return buffer.getvalue()


def unpack(content: bytes) -> Arrays:
    with np.load(io.BytesIO(content)) as archive:
        return dict(archive)


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_name(text: str) -> str:
    """A safe name, which different texts never share, even where letter case is ignored."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", text):
        return text
    return f"{re.sub('[^a-z0-9]+', '-', text.lower())[:48].strip('-') or 'x'}-{key_of(text)[:8]}"
