"""Running an optimizer through a stored study, to learn whether it still proposes those trials."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from hpo.benchmarks.suite import Benchmark
from hpo.experiment.file import Experiment
from hpo.payload import Failure, Payload
from hpo.records import Columns, Record, Study
from hpo.running.course import Course
from hpo.running.probes import ROUNDING, Verdict
from hpo.store import study_files
from hpo.trial import Trial
from hpo.workers import calls
from hpo.workers.executor import Executor, Job

# A trial's number and its parameters, as they were stored and as they are proposed now.
Row = tuple[int, Sequence[Any], Sequence[Any]]


def replayed(course: Course, count: int) -> Iterator[Trial]:
    """What a new search proposes for each of a study's first `count` stored trials."""
    while course.number < count and course.may_ask(0.0):
        if proposal := course.ask():
            yield proposal
            if (stored := course.stored(proposal.number)) and stored.finished:
                course.tell(stored)


def of_trials(experiment: Experiment, study: Study, stored: Sequence[Trial], most: int) -> Verdict:
    """Replay up to `most` trials of a workload's study."""

    def rows() -> list[Row]:
        found: list[Row] = []
        for proposal in replayed(Course(experiment, study, stored), most):
            trial = stored[proposal.number]
            # A worker fits a proposal to the range that the objective asks for.
            names = [
                n for n, d in proposal.distributions.items() if trial.distributions.get(n) == d
            ]
            then, now = ([each.params[name] for name in names] for each in (trial, proposal))
            found.append((trial.number, then, now))
        return found

    try:
        first = rows()
        verdict = _compare(study, first)
        return verdict if verdict.outcome != "changed" or first == rows() else _NOT_REPEATABLE
    except Exception as error:
        return Verdict("undecided", f"it raises {type(error).__name__}")


def of_benchmark(
    record: Record, benchmark: Benchmark, payload: Payload, executor: Executor
) -> Verdict:
    """Run a benchmark's study again, on a worker."""

    def rows() -> list[Row] | None:
        call = partial(calls.solve, record.study, benchmark)
        (files,) = executor.run_all([Job(payload, call)])
        if isinstance(files, Failure):
            return None
        then, now = _points(record.trace.trials), _points(study_files.trials_in(files))
        return [(int((a or b)[0]), a, b) for a, b in zip_longest(then, now, fillvalue=())]

    if (first := rows()) is None:
        return Verdict("undecided", "it raises an error")
    verdict = _compare(record.study, first)
    return (
        verdict if verdict.outcome != "changed" or repr(first) == repr(rows()) else _NOT_REPEATABLE
    )


_NOT_REPEATABLE = Verdict("undecided", "it proposes other trials each time")


def _points(trials: Columns) -> list[tuple[Any, ...]]:
    names = ["number", *sorted(name for name in trials if name.startswith("params_"))]
    return list(zip(*(trials[name].tolist() for name in names), strict=True))


def _compare(study: Study, rows: Sequence[Row]) -> Verdict:
    rounded = False
    for number, then, now in rows:
        pairs = [(a, b) for a, b in zip_longest(then, now) if a != b and (a == a or b == b)]
        if not all(map(_is_rounding, pairs)):
            if rounded:  # a search magnifies the last digits, in which processors differ
                return Verdict("undecided", "its arithmetic rounds otherwise here")
            where = f"trial {number} on {study.problem} with seed {study.seed}"
            return Verdict("changed", f"it no longer proposes {where}")
        rounded |= bool(pairs)
    return Verdict("same")


def _is_rounding(pair: tuple[Any, Any]) -> bool:
    floats = all(isinstance(value, float) for value in pair)
    return floats and math.isclose(*pair, rel_tol=ROUNDING, abs_tol=1e-12)
