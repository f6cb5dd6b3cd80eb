"""The errors that users see, and help in wording them."""

import difflib
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Something the user supplied is wrong. The command exits with 2."""


class ModelFailure(InputError):
    """A model raised when it was built or first run. In a suite, only its own entry fails."""


class RunError(RuntimeError):
    """A run could not finish. The command exits with 1."""

    table: Any = None
    """From `rbl.run_suite`, the results that it did get."""


class RefereeError(RunError):
    """An attack proposed an image that its threat model does not allow."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the closest valid one."""
    choices = sorted(valid)
    if close := difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5):
        return f"Did you mean '{close[0]}'?"
    return f"Valid: {', '.join(choices)}." if choices else "There are none to choose from."


def require(module: str, install: str) -> ModuleType:
    """Import an optional dependency, or say what to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"This needs the package '{error.name}'. Install it with: pip install '{install}'") from error
