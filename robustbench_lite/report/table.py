"""A table of text, ready for any format."""

from dataclasses import dataclass

from robustbench_lite.results.run import Mask
from robustbench_lite.results.statistics import rate


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    names: int = 1
    """How many of the first columns say what a row is."""
    note: str = ""


def percent(value: float) -> str:
    return f"{100 * value:.1f}"


def with_interval(value: float, low: float, high: float) -> str:
    return f"{percent(value)} ({percent(low)}–{percent(high)})"


def share(hits: Mask | None, absent: str = "") -> str:
    return absent if hits is None else with_interval(*rate(hits))
