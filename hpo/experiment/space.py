"""A search space as users write it, turned into Optuna's distributions."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from hpo import passwords
from hpo.errors import InputError, at, unknown
from hpo.experiment.yaml_file import read_mapping
from hpo.history import Conditions
from hpo.settings import build, respelled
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


class DeclaredSpace(NamedTuple):
    space: dict[str, BaseDistribution]
    constants: Params
    """The parameters that are set to one value."""
    conditions: Conditions
    objects: dict[str, Any]
    """Its lists, mappings and URLs with passwords, by the text that stands for each."""


def parse_space(given: Mapping[Any, Any] | Path) -> DeclaredSpace:
    if isinstance(given, Path):
        with at(given.name):
            return parse_space(read_mapping(given))
    if len(given) > MAX_PARAMETERS:
        raise InputError(f"has more than the limit of {MAX_PARAMETERS:,} parameters")
    found, conditional = DeclaredSpace({}, {}, {}, {}), {}
    for name, entry in given.items():
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME:
            raise InputError(f"a parameter's name is text of 1 to {MAX_NAME} characters: {name!r}")
        with at(name):
            if isinstance(entry, Mapping):
                entry = respelled(entry, ["when", "choices"])
                if "when" in entry:
                    conditional[name] = entry.pop("when")
                found.space[name] = _range(entry, found.objects)
            elif isinstance(entry, list | tuple):
                found.space[name] = _choices(list(entry), found.objects)
            elif entry is None:
                raise InputError("is empty. Give {low: ..., high: ...}, a list or one value")
            else:
                found.constants[name] = _constant(entry)
    for name, when in conditional.items():
        with at(f"{name}: when"):
            found.conditions[name] = _condition(when, found)
    try:
        order = list(TopologicalSorter(found.conditions).static_order())
    except CycleError as error:
        raise InputError(f"when: {' and '.join(error.args[1][1:])} depend on each other") from None
    conditions = {name: found.conditions[name] for name in order if name in conditional}
    # A condition on a constant is settled here.
    for name, condition in list(conditions.items()):
        for other in list(condition):
            if other not in found.space:
                allowed, constant = condition.pop(other), found.constants.get(other)
                if other not in found.constants or passwords.blank(constant) not in allowed:
                    found.space.pop(name, None)
        if name not in found.space or not condition:
            del conditions[name]
    return found._replace(conditions=conditions)


def _condition(when: Any, found: DeclaredSpace) -> dict[str, list[Any]]:
    """By another parameter's name, its values under which this one is active."""
    if not isinstance(when, Mapping) or not when:
        raise InputError(f"expected a mapping such as {{solver: sgd}}; got {when!r}")
    condition = {}
    for name, wanted in when.items():
        if name not in found.space and name not in found.constants:
            raise unknown("parameter", name, [*found.space, *found.constants])
        one = not isinstance(wanted, list | tuple) or as_choice(wanted, {}) in found.objects
        condition[name] = [as_choice(value, {}) for value in ([wanted] if one else wanted)]
        other = found.space.get(name)
        if isinstance(other, FloatDistribution):
            raise InputError(f"{name} is a float. A condition needs a choice or an integer")
        if isinstance(other, IntDistribution):
            known: Any = range(other.low, other.high + 1, other.step)
        else:
            known = getattr(other, "choices", condition[name])  # a constant may be any of them
        if not condition[name] or not all(value in known for value in condition[name]):
            raise InputError(f"{name} is never {wanted!r}")
    return condition


def _range(entry: Mapping[Any, Any], objects: dict[str, Any]) -> BaseDistribution:
    if set(entry) == {"choices"} and isinstance(entry["choices"], list):
        return _choices(entry["choices"], objects)
    # `{low: 0,5, high: 1}` is valid YAML, with an empty key 5.
    if any(not isinstance(key, str) and value is None for key, value in entry.items()):
        raise InputError("write numbers with a decimal point and without commas")
    return build(_Range, entry).distribution()


def _choices(given: list[Any], objects: dict[str, Any]) -> BaseDistribution:
    if not given:
        raise InputError("the list of choices is empty")
    choices, seen = [as_choice(choice, objects) for choice in given], set()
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
    held = as_choice(value, {})
    return value if isinstance(value, str) else held  # trials get it, so it keeps any password


def as_choice(value: Any, objects: dict[str, Any]) -> Any:
    """A value as a trial holds it: a list or a mapping as JSON text, and a URL blanked.

    `objects` gets what such a text stands for.
    """
    if isinstance(value, Mapping) and {"low", "high"} <= value.keys():
        raise InputError("a range cannot be one of the choices. Make it a parameter with `when`")
    if isinstance(value, list | tuple | Mapping):
        try:
            text = json.dumps(value, ensure_ascii=False)
        except TypeError as error:
            raise InputError(f"{value!r} cannot be a choice: {error}") from None
        return _standing_for(value, text, objects)
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float | None) or value != value:
        raise InputError(f"a value is a number, text, true, false or null; got {value!r}")
    if isinstance(value, str) and re.fullmatch(r"-?\d+,\d+|.*\b(low|high):.*", value):
        raise InputError(f"{value!r} would be text. Use a decimal point, and a space after a colon")
    return value if passwords.blank(value) == value else _standing_for(value, str(value), objects)


def _standing_for(value: Any, text: str, objects: dict[str, Any]) -> str:
    text = passwords.blank(text)
    old, new = ([place[0] for place in passwords.find(v)] for v in (objects.get(text), value))
    if old and old != new:
        raise InputError(f"{text} is there with two passwords, which results cannot tell apart")
    objects[text] = value
    return text
