"""What a suite file may say."""

from collections import Counter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from robustbench_lite.contract.errors import InputError, nearest
from robustbench_lite.contract.plugins import NORMS
from robustbench_lite.suite.numbers import read_eps, write_number

T = TypeVar("T")

KNOWLEDGE = ("adaptive", "oblivious")
_NORM_SPELLINGS = {"inf": "linf", "l∞": "linf", "2": "l2", "1": "l1", "0": "l0"}


def _listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


def _choice(value: Any, what: str, valid: tuple[str, ...]) -> str:
    if (text := str(value).strip().lower()) not in valid:
        raise InputError(f"Unknown {what} '{value}'. {nearest(text, valid)}")
    return text


def read_norm(value: Any) -> str:
    text = str(value).lower().replace("_", "").replace("-", "")
    return _choice(_NORM_SPELLINGS.get(text, text), "norm", NORMS)


def read_knowledge(value: Any) -> str:
    return _choice(value, "knowledge", KNOWLEDGE)


Many = Annotated[list[T], BeforeValidator(_listed)]
Count = Annotated[int, Field(ge=1)]
Proportion = Annotated[float, Field(ge=0, le=1)]
Norm = Annotated[str, BeforeValidator(read_norm)]


class UnknownKey(InputError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, given: Any) -> Any:
        """Keys match in any letter case. Where a section has `params`, the keys that are left over go there."""
        if isinstance(given, str) and "name" in cls.model_fields and "params" in cls.model_fields:
            return {"name": given}
        if not isinstance(given, dict):
            return given
        fields = set(cls.model_fields) - {"params"}
        known = {key.lower(): value for key, value in given.items() if key.lower() in fields}
        other = {key: value for key, value in given.items() if key.lower() not in fields}
        if len(known) + len(other) < len(given):
            twice = Counter(key.lower() for key in given).most_common(1)[0][0]
            raise UnknownKey(twice, f"'{twice}' is given twice.")
        missing = [name for name in fields - set(known) if cls.model_fields[name].is_required()]
        if other and (missing or "params" not in cls.model_fields):
            key = next(iter(other))
            raise UnknownKey(key, f"Unknown key '{key}'. {nearest(key, fields - set(known))}")
        return known | ({"params": other} if other else {})


class Ref(_Section):
    """A plugin or callable and its parameters: `round`, or `{name: round, interval: 1}`."""

    name: str = Field(min_length=1)
    params: dict[str, Any] = {}

    def __str__(self) -> str:
        settings = (f"{k}={write_number(v) if isinstance(v, float) else v}" for k, v in sorted(self.params.items()))
        return f"{self.name}({', '.join(settings)})" if self.params else self.name


class Entry(_Section):
    """A row of the leaderboard."""

    model: Ref
    defense: Many[Ref] = []
    label: str | None = None
    weights: str | None = None
    mean: Many[float] = []
    std: Many[float] = []
    output: int | str | None = None
    clean_accuracy: Proportion | None = None


class Test(_Section):
    """Columns of the leaderboard."""

    attack: Ref
    norm: Norm = "linf"
    eps: list[float] = Field(min_length=1)
    knowledge: Many[Annotated[str, BeforeValidator(read_knowledge)]] = Field(["adaptive"], min_length=1)
    limit: Count | None = None
    target: Many[Annotated[int, Field(ge=0)]] = []
    source: Many[str] = []
    only: Many[str] = []
    params: dict[str, Any] = {}

    @field_validator("eps", mode="before")
    @classmethod
    def _read_eps(cls, value: Any, info: ValidationInfo) -> list[float]:
        return sorted({read_eps(eps, info.data.get("norm", "")) for eps in _listed(value)})


class Gate(_Section):
    """A condition on the worst-case accuracy at one threat model; eps 0 is clean accuracy."""

    entry: Many[str] = []
    norm: Norm = "linf"
    eps: float = 0.0
    min_accuracy: Proportion | None = None
    max_drop: Proportion | None = None
    against: str | None = None

    @field_validator("eps", mode="before")
    @classmethod
    def _read_eps(cls, value: Any, info: ValidationInfo) -> float:
        return read_eps(value, info.data.get("norm", ""))

    @model_validator(mode="after")
    def _says_something(self) -> Gate:
        if (self.max_drop is None) != (self.against is None) or (self.min_accuracy is None and self.max_drop is None):
            raise InputError("A gate needs `min_accuracy`, or `max_drop` together with `against`.")
        return self


Metric = Literal[
    "top5",
    "confidence",
    "label_confidence",
    "error_confidence",
    "differing_channels",
    "distortion",
    "distance",
    "destruction_rate",
    "logit_trace",
]


class SuiteSchema(_Section):
    name: str = Field(min_length=1, max_length=200)
    description: str = ""
    dataset: Ref
    seed: int = Field(0, ge=0, lt=2**32)
    limit: Count | None = None
    gallery: int = Field(4, ge=0, le=32)
    metrics: Many[Annotated[Metric, BeforeValidator(lambda name: str(name).lower())]] = []
    entries: Many[Entry] = []
    tests: Many[Test] = Field(min_length=1)
    gates: Many[Gate] = []
