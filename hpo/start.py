"""What a study starts from: points to try first, and earlier results that serve as hints."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from hpo.errors import InputError
from hpo.text import listed
from hpo.trial import Space, Trial
from hpo.workload import Params

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

_SYNONYMS = {"null": "none", "yes": "true", "no": "false"}


class Hint(NamedTuple):
    """An earlier trial. Its loss is comparable only to those of the same source."""

    params: Params
    loss: float


@dataclass(frozen=True)
class Start:
    """A problem's `start`. `sources` has the hints of each earlier study, table or experiment."""

    points: tuple[Params, ...] = ()
    sources: tuple[tuple[Hint, ...], ...] = ()
    notes: tuple[str, ...] = ()
    """What was taken from where, for the user."""

    def point(self, number: int) -> Params:
        """The values that the user gave for a trial, if any."""
        return self.points[number] if number < len(self.points) else {}

    def misfits(self, trial: Trial) -> Iterator[str]:
        """What a trial shows not to fit, where the objective defines the space as it runs."""
        if trial.state != "COMPLETE":
            return
        asked = f"the objective asked for {listed(list(trial.params)) or 'nothing'}"
        if unused := [name for name in self.point(trial.number) if name not in trial.params]:
            yield f"point {trial.number + 1} of `start` sets {listed(unused)}, but {asked}."
        for hints in self.sources if trial.number == 0 else ():
            if not within(hints, trial.distributions):
                names = listed(list(hints[0].params))
                yield f"no earlier result with {names} lies in the ranges in which {asked}."


def within(hints: Iterable[Hint], space: Space) -> list[Hint]:
    """The hints that lie in a space, the best first. Those at one point become their mean."""
    losses: dict[tuple[tuple[str, Any], ...], list[float]] = {}
    for hint in hints:
        if params := params_within(hint.params, space):
            losses.setdefault(tuple(params.items()), []).append(hint.loss)
    merged = [Hint(dict(point), fmean(each)) for point, each in losses.items()]
    return sorted(merged, key=lambda hint: hint.loss)


def thinned(hints: Sequence[Hint], most: int) -> list[Hint]:
    """At most `most` of these sorted hints: the best for one half, and an even pick of the rest."""
    if len(hints) <= most:
        return list(hints)
    best, rest = hints[: most // 2], hints[most // 2 :]
    room = most - len(best)
    return [*best, *(rest[n * len(rest) // room] for n in range(room))]


def params_within(params: Params, space: Space) -> Params:
    """The parameters that a space has. Empty if one of them has a value that it rules out."""
    try:
        return {name: value_in(space[name], params[name]) for name in space if name in params}
    except ValueError:
        return {}


def value_in(distribution: "BaseDistribution", value: Any) -> Any:
    """The parameter's value that `value` stands for, on the nearest step. ValueError if none."""
    span: Any = distribution
    if hasattr(span, "choices"):
        return _choice(span.choices, value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{value!r} is not a number")
    # A table may have rounded a value at the end of its range.
    at_an_end = any(math.isclose(value, end) for end in (span.low, span.high))
    if not (span.low <= value <= span.high or at_an_end):
        raise ValueError(f"{value!r} is outside the range from {span.low:g} to {span.high:g}")
    if span.step:
        stepped = span.low + round((value - span.low) / span.step) * span.step
        value = value if math.isclose(value, stepped) else stepped
    return distribution.to_external_repr(float(min(max(value, span.low), span.high)))


def exactly_in(distribution: "BaseDistribution", given: Any) -> Any:
    """Like `value_in`, for a value that the user wrote: an InputError unless it is on a step."""
    try:
        value = value_in(distribution, given)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not hasattr(distribution, "choices") and not math.isclose(value, given):
        raise InputError(f"{given!r} is not on a step of its range. Did you mean {value:g}?")
    return value


def _choice(choices: tuple[Any, ...], value: Any) -> Any:
    if value in choices:
        return choices[choices.index(value)]
    same = [choice for choice in choices if _spelling(choice) == _spelling(value)]
    if len(same) != 1:
        raise ValueError(f"{value!r} is not one of {', '.join(map(repr, choices))}")
    return same[0]


def _spelling(value: Any) -> str:
    """A key under which a choice equals its text in a table, and a tuple its list."""
    text = unicodedata.normalize("NFKC", str(value)).casefold()
    text = re.sub(r"""[\s'"]|,(?=\))|\.$""", "", text)
    try:
        return f"{float(text):.12g}"
    except ValueError:
        return _SYNONYMS.get(text, text).replace("(", "[").replace(")", "]")
