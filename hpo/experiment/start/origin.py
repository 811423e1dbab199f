"""Where earlier results are, as the user names them, and what a reader finds there."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hpo.errors import InputError, unknown
from hpo.text import listed
from hpo.workload import Direction, Params

MAX_TRIALS = 1_000_000
MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Origin:
    """An entry of `start` that names earlier results. `place` is what the user wrote as `from`."""

    place: str
    study: str | None = None
    problem: str | None = None
    value: str | None = None
    direction: Direction | None = None

    def allow(self, kind: str, *keys: str) -> None:
        """Refuse the keys that mean nothing for this kind of place."""
        for key in ("study", "problem", "value"):
            if getattr(self, key) is not None and key not in keys:
                raise InputError(f"{kind} takes {listed([f'`{k}`' for k in keys])}, not `{key}`")


class Found(NamedTuple):
    """The trials of one earlier study, table or problem."""

    part: str
    """Which part of the place they are, such as "study 'first'". Empty for all of it."""
    trials: list[tuple[Params, float]]
    """Each one's parameters and value. That is NaN unless the trial is complete."""
    direction: Direction | None


def chosen_problem(names: Mapping[str, str], asked: str | None, label: str, name: str) -> str:
    """Among earlier problems' names by label: the one asked for, the present one, or the only."""
    if asked is not None:
        if asked not in names:
            raise unknown("problem", asked, names)
        return asked
    if label in names:
        return label
    namesakes = [other for other in names if names[other] == name]
    return the_only(namesakes or names, "problems", "problem")


def the_only(options: Collection[str], kinds: str, key: str) -> str:
    """The one option, or an error that says how to choose among several."""
    if not options:
        raise InputError(f"has no {kinds}")
    if len(options) > 1:
        shown = listed([repr(option) for option in options])
        raise InputError(f"has several {kinds}: {shown}. Choose one with {{from: ..., {key}: ...}}")
    return next(iter(options))


def check_count(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise InputError(f"has {trials:,} trials, and the limit is {MAX_TRIALS:,}")
