"""Settings for Optuna's samplers and pruners, which are the arguments of their constructors."""

import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hpo.errors import InputError, at, unknown
from hpo.settings import convert

# Optuna's annotations are text that cannot be evaluated outside a type checker.
_HINTS: dict[str, Any] = {
    text: hint
    for kind in (int, float, bool, str)
    for text, hint in [(kind.__name__, kind), (f"{kind.__name__} | None", kind | None)]
} | {"str | int": int | str}
# Still accepted, but deprecated by Optuna or without effect here, so not listed.
_UNLISTED = {
    *("consider_prior", "prior_weight", "consider_magic_clip", "consider_endpoints"),
    *("sigma0", "restart_strategy", "inc_popsize", "consider_pruned_trials"),
    "warn_independent_sampling",
}
_OBJECTS = re.compile("Callable|Base(Sampler|Crossover|Mutation)|FrozenTrial")
_LEAST = {"parallel": 1, "n_startup_trials": 0, "n_ei_candidates": 1, "popsize": 2}


def checked(cls: type, settings: Mapping[str, Any], base: Path, windowed: bool) -> dict[str, Any]:
    """The settings in their arguments' types. With `windowed`, `parallel` is one of them."""
    known = parameters(cls)
    hints = {key: _hint(parameter) for key, parameter in known.items()}
    hints |= {"parallel": int} if windowed else {}
    kinds = [p.kind for p in inspect.signature(cls).parameters.values()]
    given = {}
    for key, value in settings.items():
        if key not in hints and inspect.Parameter.VAR_KEYWORD not in kinds:
            raise unknown("key", key, [key for key in hints if key not in _UNLISTED])
        with at(key):
            if key in known and _OBJECTS.search(str(known[key].annotation)):
                raise InputError("takes a Python object. Set it in a subclass: file.py:Class")
            given[key] = value = convert(value, hints.get(key, Any), base)
            if key in _LEAST and isinstance(value, int) and value < _LEAST[key]:
                raise InputError(f"must be {_LEAST[key]} or more; got {value}")
    return given


def try_out(construct: Callable[[], object]) -> None:
    """Construct an object once, so that bad settings are refused before anything runs."""
    try:
        construct()
    except Exception as error:
        raise InputError(f"cannot be constructed: {error}") from error


def defaults(cls: type) -> dict[str, Any]:
    """The settings that an experiment file can spell, with their defaults."""
    return {
        key: parameter.default
        for key, parameter in parameters(cls).items()
        if key not in _UNLISTED
        and isinstance(parameter.default, int | float | str | None)
        and (parameter.default is not None or _hint(parameter) is not Any)
    }


def parameters(cls: type) -> dict[str, inspect.Parameter]:
    return {
        key: parameter
        for key, parameter in inspect.signature(cls).parameters.items()
        if key != "seed" and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def _hint(parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    return annotation if annotation in _HINTS.values() else _HINTS.get(str(annotation), Any)
