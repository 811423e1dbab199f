"""A search space as users write it, turned into Optuna's distributions."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hpo.errors import InputError, at
from hpo.experiment.yaml_file import read_mapping
from hpo.settings import build
from hpo.workload import Params

MAX_PARAMETERS = 10_000
MAX_NAME = 200
_NUMBER = r"-?\d+(\.\d+)?(e-?\d+)?"
_MEANT_AS_SEVERAL = rf"^(\S+(, \S+)+|{_NUMBER} ?(-|\.\.|to) ?{_NUMBER})$"


@dataclass(frozen=True)
class _Range:
    low: float
    high: float
    log: bool = False
    type: Literal["float", "int"] = "float"
    step: float | None = None

    def distribution(self) -> BaseDistribution:
        low, high, step = self.low, self.high, self.step
        if not math.isfinite(high - low):
            raise InputError("low and high must be finite")
        if low > high:
            raise InputError(f"low ({low:g}) is above high ({high:g})")
        if self.log and low <= 0:
            raise InputError(f"a log scale cannot pass through zero, but low is {low:g}")
        if step is not None:
            if self.log or not 0 < step < math.inf:
                raise InputError("step must be above 0, and cannot go with a log scale")
            steps = (high - low) / step
            if not math.isclose(steps, round(steps), abs_tol=1e-9):
                nearest = low + math.floor(steps) * step
                raise InputError(f"steps of {step:g} from low miss high. Did you mean {nearest:g}?")
        if self.type == "float":
            return FloatDistribution(low, high, self.log, step)
        if any(number % 1 for number in (low, high, step or 1)):
            raise InputError("with type: int, low, high and step must be whole numbers")
        return IntDistribution(int(low), int(high), self.log, int(step or 1))


def parse_space(given: Mapping[Any, Any] | Path) -> tuple[dict[str, BaseDistribution], Params]:
    """The parameters to search, and those that are set to one value."""
    if isinstance(given, Path):
        with at(given.name):
            return parse_space(read_mapping(given))
    if len(given) > MAX_PARAMETERS:
        raise InputError(f"has more than the limit of {MAX_PARAMETERS:,} parameters")
    space, constants = {}, {}
    for name, entry in given.items():
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME:
            raise InputError(f"a parameter's name is text of 1 to {MAX_NAME} characters: {name!r}")
        with at(name):
            if isinstance(entry, Mapping):
                space[name] = _range(entry)
            elif isinstance(entry, list | tuple):
                space[name] = _choices(list(entry))
            elif entry is None:
                raise InputError("is empty. Give {low: ..., high: ...}, a list or one value")
            else:
                constants[name] = _constant(entry)
    return space, constants


def _range(entry: Mapping[Any, Any]) -> BaseDistribution:
    if set(entry) == {"choices"} and isinstance(entry["choices"], list):
        return _choices(entry["choices"])
    # `{low: 0,5, high: 1}` is valid YAML, with an empty key 5.
    if any(not isinstance(key, str) and value is None for key, value in entry.items()):
        raise InputError("write numbers with a decimal point and without commas")
    return build(_Range, entry).distribution()


def _choices(given: list[Any]) -> BaseDistribution:
    if not given:
        raise InputError("the list of choices is empty")
    choices, seen = [check_value(choice) for choice in given], set()
    for choice in choices:
        # Optuna finds a choice by ==, under which 1, 1.0 and true are the same.
        if choice in seen:
            raise InputError(f"the choice {choice!r} is there twice")
        seen.add(choice)
    if "None" in seen and not all(isinstance(choice, str) for choice in choices):
        raise InputError("None would be text. In YAML it is spelt null")
    return CategoricalDistribution(choices)


def _constant(value: Any) -> Any:
    if isinstance(value, str) and re.search(_MEANT_AS_SEVERAL, value):
        raise InputError(f"{value!r} would be one text. Write [a, b] or {{low: ..., high: ...}}")
    return check_value(value)


def check_value(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float | None) or value != value:
        raise InputError(f"a value is a number, text, true, false or null; got {value!r}")
    if isinstance(value, str) and re.fullmatch(r"-?\d+,\d+|.*\b(low|high):.*", value):
        raise InputError(f"{value!r} would be text. Use a decimal point, and a space after a colon")
    return value
