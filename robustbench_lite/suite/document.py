"""YAML as plain values that remember their lines."""

from typing import Any

import yaml

from robustbench_lite.contract.errors import InputError
from robustbench_lite.suite.numbers import read_number

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 100_000

Location = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# A label such as 1.10 must stay as it was typed.
_TEXT_KEYS = {"name", "path"}
_SUITE_TEXT_KEYS = {"label", "description", "weights", "entry", "only", "source", "against"}
# Under these the suite's keys are a plugin's own parameters, which may be numbers.
_PLUGIN_KEYS = {"model", "defense", "attack"}


class Document:
    def __init__(self, content: bytes, source: str) -> None:
        self.source = source
        self.text = content.decode(
            "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace"
        )
        self._lines: dict[Location, int] = {}
        self._values = 0
        if len(content) > MAX_BYTES:
            raise InputError(f"{source}: larger than the limit of {MAX_BYTES // 1024} KiB.")
        try:
            self._check_depth(content)
            root = yaml.compose(content, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            raise InputError(f"{source}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}") from error
        except yaml.YAMLError as error:
            raise InputError(f"{source}: not UTF-8 or UTF-16 text: {error}") from error
        self.value = None if root is None else self._read(root, (), as_text=False)

    def error(self, location: Location, message: str) -> InputError:
        """An error that points at the line of `location`, or of the nearest part of it that the file has."""
        found: Location = ()
        for part in map(_folded, location):
            if (*found, part) in self._lines:
                found = (*found, part)
        return InputError(f"{self.source}:{self._lines.get(found, 1)}: {message}")

    def _check_depth(self, content: bytes) -> None:
        depth = 0
        for event in yaml.parse(content, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{self.source}: nested deeper than the limit of {MAX_DEPTH} levels.")

    def _read(self, node: yaml.Node, location: Location, as_text: bool) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        self._values += 1
        if self._values > MAX_VALUES or len(location) > MAX_DEPTH:
            raise self.error(location, f"aliases expand past the limit of {MAX_VALUES} values or {MAX_DEPTH} levels.")
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*location, index), as_text) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, location)
        return node.value if as_text or getattr(node, "style", None) else _plain_scalar(node.value)

    def _read_mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise self.error(location, "a key must be plain text.")
            place = (*location, _folded(key.value))
            self._lines[place] = key.start_mark.line + 1
            if key.value in own:
                raise self.error(place, f"'{key.value}' is given twice.")
            content = self._read(value, place, as_text=_holds_text(place, value))
            if key.value != "<<":
                own[key.value] = content
                continue
            for base in content if isinstance(content, list) else [content]:
                if not isinstance(base, dict):
                    raise self.error(place, "<< merges mappings only.")
                merged = base | merged
        return merged | own


def _folded(part: str | int) -> str | int:
    return part.lower() if isinstance(part, str) else part


def _holds_text(place: Location, value: yaml.Node) -> bool:
    if place[-1] == "classes":  # a list of names, or a count
        return isinstance(value, yaml.SequenceNode)
    return place[-1] in _TEXT_KEYS or (place[-1] in _SUITE_TEXT_KEYS and _PLUGIN_KEYS.isdisjoint(place))


def _plain_scalar(text: str) -> Any:
    # PyYAML follows YAML 1.1, where 1e-2 is text, 010 is 8 and `no` is false.
    number = read_number(text)
    return _WORDS.get(text.lower(), text) if number is None else number
