"""Why trials failed: their errors, grouped by problem and cause."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hpo import passwords
from hpo.records import Study
from hpo.report.blocks import Block, Listing, Table
from hpo.results import Results
from hpo.text import cell, count, headline, listed, shortened
from hpo.trial import Trial

_MOST_CAUSES = 30
_MOST_EXAMPLES = 10
_MOST_TEXT = 4_000
_NUMBER = re.compile(r"\b0x[0-9a-f]+|-?\d+(\.\d+)?(e[-+]?\d+)?")
_NAN = "The benchmark's value was NaN."
_UNREAD = "Unknown: the storage that holds the errors could not be read."


@dataclass
class _Cause:
    problem: str
    reason: str
    first: tuple[Study, Trial] | None
    trials: Counter[str] = field(default_factory=Counter)
    """By optimizer."""


def blocks(results: Results) -> Iterator[Block]:
    causes = sorted(_causes(results), key=lambda cause: -cause.trials.total())
    if not causes:
        return
    caption = "Errors that differ only in their numbers count as one, and the first is shown."
    if rest := causes[_MOST_CAUSES:]:
        trials = count(sum(cause.trials.total() for cause in rest), "more trial")
        caption += f" Not listed: {trials}, with {count(len(rest), 'rarer reason')}."
    rows = [
        {
            "problem": cause.problem,
            "trials": cause.trials.total(),
            "reason": cause.reason,
            "optimizers": listed([f"{name} ({n:,})" for name, n in cause.trials.most_common()]),
        }
        for cause in causes[:_MOST_CAUSES]
    ]
    yield Table.of("Reasons", caption, rows)
    for cause in causes[:_MOST_EXAMPLES]:
        if cause.first:
            title = f"An example of {shortened(cause.reason, 100)}"
            yield Listing(title, _example(*cause.first))


def _causes(results: Results) -> list[_Cause]:
    causes: dict[tuple[str, str], _Cause] = {}

    def add(study: Study, reason: str, trials: int, trial: Trial | None = None) -> None:
        cause = _Cause(study.problem, reason, (study, trial) if trial else None)
        cause = causes.setdefault((study.problem, _NUMBER.sub("#", reason)), cause)
        cause.trials[study.optimizer] += trials

    for record in results.records:
        study, unexplained = record.study, record.trace.counts.failures
        for trial in results.trials_of(study) if unexplained else ():
            if trial.state == "FAIL":
                # Release 0.1.0 stored passwords, and a report is passed around.
                error, params = passwords.blank(
                    [trial.error or "No error was stored.", trial.params]
                )
                add(study, headline(error), 1, replace(trial, error=error, params=params))
                unexplained -= 1
        if unexplained > 0:
            add(study, _NAN if results.problems[study.problem].benchmark else _UNREAD, unexplained)
    return list(causes.values())


def _example(study: Study, trial: Trial) -> str:
    """A failed trial's place, parameters and whole error."""
    params = ", ".join(
        f"{name} = {'None' if value is None else cell(value, '.6g')}"
        for name, value in trial.params.items()
    )
    lines = [f"Trial {trial.number} of {study.optimizer} on {study.problem}, seed {study.seed}"]
    if params:
        lines.append(f"Parameters: {shortened(params, _MOST_TEXT)}")
    if trial.folder:
        lines.append(f"Its files: {trial.folder}")
    return "\n".join([*lines, "", shortened(trial.error or "", _MOST_TEXT)])
