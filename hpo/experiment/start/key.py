"""The key `start` of a problem: sorting its entries into points and places, and reading them."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from hpo import passwords, settings
from hpo.errors import InputError, at, unknown
from hpo.experiment.problems import Problem, TrialProblem
from hpo.experiment.start import hints, points
from hpo.experiment.start.frozen import Frozen
from hpo.experiment.start.hints import Learned
from hpo.experiment.start.origin import Origin
from hpo.start import Start
from hpo.text import count
from hpo.usercode.fingerprint import digest
from hpo.workload import Params

MAX_ENTRIES = 10_000
MAX_SOURCES = 20
_KEYS = ("from", "study", "problem", "value", "direction")


def read_starts(problems: Sequence[Problem], base: Path, folder: Path | None) -> Frozen:
    """Give each problem its start, and add that to its identity. `folder` has the results."""
    starting = [p for p in problems if isinstance(p, TrialProblem) and p.start_entries]
    frozen = Frozen(folder if starting else None)
    labels = {problem.label for problem in problems}
    for problem in starting:
        with at(f"{problem.label}: start"):
            given, learned = _read(problem, base, frozen, labels)
        notes = [source.note for source in learned]
        if given:
            notes.insert(0, f"Each search tries {count(len(given), 'given point')} first.")
        sources = tuple(source.hints for source in learned)
        problem.start = Start(tuple(given), sources, tuple(notes))
        summaries = [f"{count(len(own), 'result')} ({digest(own)})" for own in sources]
        problem.identity["start"] = {"points": given, "hints": summaries}
    return frozen


def _read(
    problem: TrialProblem, base: Path, frozen: Frozen, labels: Collection[str]
) -> tuple[list[Params], list[Learned]]:
    entries = problem.start_entries
    entries = entries if isinstance(entries, list | tuple) else [entries]
    if len(entries) > MAX_ENTRIES:
        raise InputError(f"has more than the limit of {MAX_ENTRIES:,} entries")
    given, origins = [], []
    for n, entry in enumerate(entries, start=1):
        with at(f"entry {n}"):
            if origin := _origin(entry, problem):
                origins.append(origin)
            else:
                given.append(points.checked(entry, problem))

    learned: dict[str, Learned] = {}
    for origin in origins:
        with at(hints.shown(origin)):
            sources = frozen.find(origin, problem, labels)
            sources = sources or hints.learn(origin, problem, base, frozen.folder)
        frozen.add(origin, problem, sources)
        for source in sources:  # the same results count once, under whatever names they come
            learned.setdefault(digest(source.hints), source)
        if len(learned) > MAX_SOURCES:
            raise InputError(f"names more than the limit of {MAX_SOURCES} earlier studies")
    return given, list(learned.values())


def _origin(entry: Any, problem: TrialProblem) -> Origin | None:
    """The place that an entry names, or None if it is a point."""
    if isinstance(entry, str | PathLike):
        entry = {"from": entry}
    elif not isinstance(entry, Mapping):
        raise InputError(
            f"expected a point such as {{lr: 0.01}}, or the path or URL of results; got {entry!r}"
        )
    elif "from" not in map(str.lower, map(str, entry)) or "from" in (problem.space or ()):
        return None
    keys = settings.respelled(entry, _KEYS)
    if stray := [key for key in keys if key not in _KEYS]:
        raise unknown("key", stray[0], _KEYS)
    place = keys.pop("from")
    if not isinstance(place, str | PathLike) or not fspath(place).strip():
        raise InputError(f"from: expected the path or URL of results; got {place!r}")
    passwords.remember(place)
    return settings.build(Origin, {"place": fspath(place), **keys})
