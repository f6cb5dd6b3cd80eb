"""Numbers as people write them."""

import math
import re

from robustbench_lite.contract.errors import InputError

_DECIMAL = r"(?:\d{1,20}\.\d{0,30}|\.?\d{1,30})(?:[eE][-+]?\d{1,3})?"
_NUMBER = re.compile(rf"([-+]?{_DECIMAL})(?:\s*/\s*({_DECIMAL}))?", re.ASCII)


def read_number(text: str) -> int | float | None:
    """An integer, a decimal or a fraction such as 8/255; None for anything else."""
    if not (match := _NUMBER.fullmatch(text.strip())):
        return None
    top, bottom = match.groups()
    if bottom is None:
        return int(top) if top.lstrip("+-").isdigit() else float(top)
    return float(top) / float(bottom) if float(bottom) else None


def read_eps(value: object, norm: str) -> float:
    try:
        eps = float(read_number(value) if isinstance(value, str) else value)  # type: ignore[arg-type]
    except TypeError, ValueError:
        eps = math.nan
    if isinstance(value, bool) or not 0 <= eps < math.inf:
        raise InputError(f"eps must be a number from 0 up, such as 0.03 or 8/255, but it is {value!r}.")
    if norm == "linf" and eps > 1:
        raise InputError(f"L∞ eps is {eps:g}, but images lie in [0, 1]. Did you mean {eps:g}/255?")
    if norm == "l0" and eps != int(eps):
        raise InputError(f"L0 eps is a count of pixels, so it cannot be {eps:g}.")
    return abs(eps)


def write_number(value: float) -> str:
    """Text that reads back as exactly `value`, so that two different numbers never look alike."""
    if float(f"{value:g}") == value:
        return f"{value:g}"
    # 15/255 is 1/17, but it is an eps; 1/15 is 17/255, but it is an interval.
    for bottom in (*range(3, 17), 255, *range(17, 64)):
        if math.isfinite(value) and (top := round(value * bottom)) / bottom == value:
            return f"{top}/{bottom}"
    return repr(value)
