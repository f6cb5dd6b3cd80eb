"""Checking parameters against the signature of the function that will get them."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from robustbench_lite.contract.errors import InputError, nearest
from robustbench_lite.suite.numbers import read_number
from robustbench_lite.suite.schema import Ref, UnknownKey


def bind(
    function: Callable[..., Any], ref: Ref, folder: Path, given_first: int, siblings: Iterable[str] = ()
) -> dict[str, Any]:
    """The keyword arguments for `function`, which the core calls with `given_first` positional ones.

    Paths count from `folder`. `siblings` are other keys that a misspelt parameter may have been meant as.
    """
    parameters = list(signature_of(function).parameters.values())[given_first:]
    named = {p.name: p for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    arguments = {}
    for key, value in ref.params.items():
        if parameter := named.get(key) or named.get(key.lower()):
            converted = _convert(value, parameter, ref.name, key)
            arguments[parameter.name] = folder / converted.expanduser() if isinstance(converted, Path) else converted
        elif takes_any:
            arguments[key] = value
        else:
            raise UnknownKey(key, f"'{ref.name}' has no parameter '{key}'. {nearest(key, [*named, *siblings])}")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"'{ref.name}' needs the parameter '{name}'.")
    return arguments


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except NameError:  # annotations imported under TYPE_CHECKING
        return inspect.signature(function, annotation_format=Format.FORWARDREF)


def _convert(value: Any, parameter: inspect.Parameter, owner: str, key: str) -> Any:
    if parameter.annotation is parameter.empty or isinstance(parameter.annotation, str):
        return value
    adapter: TypeAdapter[Any] = TypeAdapter(
        tuple[parameter.annotation],  # type: ignore[name-defined]  # a tuple, as models refuse a config
        config=ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True),
    )
    if not adapter.pydantic_complete:  # its type was imported under TYPE_CHECKING
        return value
    problems = []
    for reading in [value, value.lower(), read_number(value) or value] if isinstance(value, str) else [value]:
        try:
            return adapter.validate_python((reading,))[0]
        except ValidationError as error:
            problems.append(error.errors()[0]["msg"].removeprefix("Value error, "))
    raise UnknownKey(key, f"'{key}' of '{owner}' cannot be {value!r}: {problems[0]}.")
