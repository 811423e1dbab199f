"""Checking a point of `start` against its problem's space."""

from collections.abc import Mapping
from typing import Any

from hpo.errors import InputError, at, unknown
from hpo.experiment.problems import TrialProblem
from hpo.experiment.space import as_choice
from hpo.start import exactly_in
from hpo.workload import Params

_USE_FROM = " To name earlier results, write {from: ..., study: ...}"


def checked(given: Mapping[Any, Any], problem: TrialProblem) -> Params:
    """A point's values as a trial holds them, with those that make its parameters active."""
    # `{lr: 0,5}` is valid YAML, with an empty key 5.
    if not all(isinstance(name, str) for name in given):
        raise InputError("write numbers with a decimal point and without commas")
    known, point = [*(problem.space or ()), *problem.constants], {}
    for name, value in given.items():
        if problem.space is not None and name not in known:
            advice = "" if name.lower() not in ("study", "storage", "path") else _USE_FROM
            raise InputError(f"{unknown('parameter', name, known)}{advice}")
        with at(name):
            value = as_choice(value, problem.objects)
            if problem.space and name in problem.space:
                point[name] = exactly_in(problem.space[name], value)
            elif name not in problem.constants:
                point[name] = value  # only the objective knows its range
            elif value != as_choice(problem.constants[name], {}):
                raise InputError(f"is not searched: every trial gets {problem.constants[name]!r}")
    if not point:
        raise InputError("a point needs a value for at least one parameter that is searched")
    _activate(point, problem)
    return point


def _activate(point: Params, problem: TrialProblem) -> None:
    """Add the parameters that the given ones depend on, each with the first value that suits."""
    allowed: dict[str, list[Any]] = {name: [value] for name, value in point.items()}
    for name, condition in reversed(problem.conditions.items()):
        for other, values in condition.items() if name in allowed else ():
            allowed[other] = [value for value in allowed.get(other, values) if value in values]
            if not allowed[other]:
                needed = " or ".join(map(repr, values))
                raise InputError(f"{name} is not active here, since it needs {other}: {needed}")
    point |= {name: values[0] for name, values in allowed.items()}
