"""Models and defenses written on one line, as on the command line."""

import re
from typing import Any

from pydantic import ValidationError

from robustbench_lite.contract.errors import InputError
from robustbench_lite.suite.document import Document
from robustbench_lite.suite.schema import Entry, Ref

_SETTING = re.compile(r"[,:\s]\s*(\w+)=")


def read_ref(spec: str | dict[str, Any]) -> Ref:
    """'NAME', 'NAME,key=value,...', or a mapping as in a suite."""
    try:
        return Ref.model_validate(_as_mapping(spec) if isinstance(spec, str) else spec)
    except ValidationError as error:
        raise InputError(f"Cannot read {spec!r}. Write NAME or NAME,key=value.") from error


def read_chain(spec: str) -> list[Ref]:
    """Defenses joined by ' + '."""
    return [read_ref(link) for link in spec.split(" + ")]


def read_entry(spec: str) -> Entry:
    """A model spec, whose settings may also be the keys of a suite entry, such as `weights`."""
    model = read_ref(spec)
    options = {key: value for key, value in model.params.items() if key in Entry.model_fields}
    arguments = {key: value for key, value in model.params.items() if key not in options}
    try:
        return Entry.model_validate({"model": {"name": model.name, **arguments}, **options})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"In '{spec}', {first['loc'][0]}: {first['msg']}.") from error


def _as_mapping(spec: str) -> Any:
    if spec.lstrip().startswith("{"):
        return Document(spec.encode(), spec).value
    name, *settings = _SETTING.split(spec)
    lines = "\n".join(f"{key}: {value}" for key, value in zip(settings[::2], settings[1::2], strict=True))
    return {"name": name, **(Document(lines.encode(), spec).value or {})}
