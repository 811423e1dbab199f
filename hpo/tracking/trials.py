"""The experiment NAME/trials: a run per Optuna trial."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from mlflow.entities import Metric, Param, RunTag

from hpo.tracking.connection import Connection
from hpo.tracking.keys import MAX_TEXT, rekeyed, texts
from hpo.trial import Trial
from hpo.trial_files import MLFLOW
from hpo.usercode.own_mlflow import ARTIFACTS, RUN

# MLflow has no status for a pruned run; the tag `state` has Optuna's word.
_STATUS = {"COMPLETE": "FINISHED", "FAIL": "FAILED", "PRUNED": "KILLED"}
_PROGRESS_POINTS = 200
_OURS = ("value", "progress")


@dataclass(frozen=True)
class MissingTrial:
    """A stored trial that has no complete run yet."""

    experiment: str
    tags: Mapping[str, str]
    trial: Trial
    begun: str | None
    """The run that an interrupted writer left."""
    results: Path
    cost = 1

    def write(self, connection: Connection) -> None:
        client, trial = connection.client, self.trial
        start, end = int(trial.started * 1000), int((trial.started + trial.seconds) * 1000)
        tags = {**self.tags, "number": str(trial.number), "state": trial.state}
        tags |= {f"attrs.{key}": text for key, text in texts(trial.attrs).items()}
        tags |= {"folder": trial.folder} if trial.folder else {}
        tags |= {"error": trial.error[-MAX_TEXT:]} if trial.error else {}
        tags |= {} if trial.reused is None else {"reused": str(trial.reused)}
        # A filtered list of runs shows no metric until the user adds its column.
        result = trial.state if trial.value is None else f"{trial.value:.5g}"
        name = f"#{trial.number}: {result} ({tags['optimizer']} seed {tags['seed']})"
        run = self.begun or client.create_run(self.experiment, start, tags, name).info.run_id
        # MLflow sorts params as text, so the numeric ones are metrics too.
        numbers = {f"param.{k}": v for k, v in rekeyed(trial.params).items() if is_number(v)}
        numbers |= {} if trial.value is None else {"value": trial.value}
        for key, value in rekeyed(trial.metrics).items():
            numbers[f"metrics.{key}" if key in numbers or key in _OURS else key] = value
        if trial.folder and trial.reused is None:
            taken = {*numbers, *_OURS}, rekeyed(trial.params).keys(), tags.keys()
            _write_own_calls(connection, run, self.results / trial.folder / MLFLOW, *taken)
        steps = sorted(trial.reports)[:: -(len(trial.reports) // _PROGRESS_POINTS + 1)]
        client.log_batch(
            run,
            [Metric(key, value, end, 0) for key, value in numbers.items()]
            + [Metric("progress", trial.reports[step], end, step) for step in steps],
            [Param(*item) for item in texts(trial.params).items()],
        )
        client.set_terminated(run, _STATUS[trial.state], end)


def _write_own_calls(
    connection: Connection,
    run: str,
    folder: Path,
    metrics: Collection[str],
    params: Collection[str],
    tags: Collection[str],
) -> None:
    """Copy what the objective itself logged. A key that we use too gets the prefix `own.`."""
    if not (folder / RUN).exists():
        return

    def key(name: str, taken: Collection[str]) -> str:
        return f"own.{name}"[:250] if name in taken else name[:250]

    own = json.loads((folder / RUN).read_bytes())
    connection.client.log_batch(
        run,
        [Metric(key(name, metrics), *point) for name, *point in own["metrics"]],
        [Param(key(name, params), value) for name, value in own["params"].items()],
        [RunTag(key(name, tags), value) for name, value in own["tags"].items()],
    )
    if (folder / ARTIFACTS).is_dir():
        connection.client.log_artifacts(run, str(folder / ARTIFACTS))


class TrialRuns:
    """Of one study. A run counts as written once it has left the status RUNNING."""

    def __init__(
        self, connection: Connection, experiment: str, tags: Mapping[str, str], new: bool
    ) -> None:
        self._experiment, self._tags = experiment, tags
        self._taken: set[int] = set()
        self._begun: dict[int, str] = {}
        self._checked = 0
        runs = [] if new else connection.runs(experiment, "study", tags["study"])
        found = [
            (run.info.status == "RUNNING", int(run.data.tags["number"]), run.info.run_id)
            for run in runs
        ]
        for running, number, run in sorted(found):
            if number in self._taken or number in self._begun:
                # A request that timed out, and was carried out all the same.
                connection.client.delete_run(run)
            elif running:
                self._begun[number] = run
            else:
                self._taken.add(number)

    def take_missing(self, trials: Sequence[Trial], results: Path) -> list[MissingTrial]:
        """Each is handed out once."""
        while self._checked in self._taken:
            self._checked += 1
        rest = trials[self._checked :]
        missing = [t for t in rest if t.finished and t.number not in self._taken]
        self._taken.update(trial.number for trial in missing)
        return [
            MissingTrial(
                self._experiment, self._tags, trial, self._begun.get(trial.number), results
            )
            for trial in missing
        ]


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
