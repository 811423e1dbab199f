"""The experiment NAME/trials: a run per Optuna trial."""

from collections.abc import Mapping, Sequence
from numbers import Real

from mlflow.entities import Metric, Param
from optuna.trial import FrozenTrial, TrialState

from hpo.tracking.connection import Connection
from hpo.tracking.keys import rekeyed

# MLflow has no status for a pruned run; the tag `state` has Optuna's word.
_STATUS = {TrialState.COMPLETE: "FINISHED", TrialState.FAIL: "FAILED", TrialState.PRUNED: "KILLED"}
_MAX_TEXT = 5000


class TrialRuns:
    """Of one study. A run counts as written once it has left the status RUNNING."""

    def __init__(self, connection: Connection, experiment: str, study: str, new: bool) -> None:
        self._client, self._experiment = connection.client, experiment
        self._written: set[int] = set()
        self._begun: dict[int, str] = {}
        self._checked = 0
        runs = [] if new else connection.runs(experiment, "study", study)
        for run in sorted(runs, key=lambda run: run.info.status == "RUNNING"):
            number = int(run.data.tags["number"])
            if number in self._written or number in self._begun:
                # A request that timed out, and was carried out all the same.
                self._client.delete_run(run.info.run_id)
            elif run.info.status == "RUNNING":
                self._begun[number] = run.info.run_id
            else:
                self._written.add(number)

    def missing(self, trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
        while self._checked in self._written:
            self._checked += 1
        rest = trials[self._checked :]
        return [t for t in rest if t.state.is_finished() and t.number not in self._written]

    def log(self, trial: FrozenTrial, tags: Mapping[str, str]) -> None:
        attrs = dict(trial.user_attrs)
        ours = attrs.pop("hpo")
        start, end = int(ours["started"] * 1000), int((ours["started"] + ours["seconds"]) * 1000)
        run = self._begun.pop(trial.number, None)
        if not run:
            own = {f"attrs.{key}": str(v)[:_MAX_TEXT] for key, v in rekeyed(attrs.items()).items()}
            own |= {"number": str(trial.number), "state": trial.state.name}
            own |= {"error": ours["error"][-_MAX_TEXT:]} if ours["error"] else {}
            name = f"{tags['optimizer']} seed {tags['seed']} #{trial.number}"
            run = self._client.create_run(
                self._experiment, start, {**tags, **own}, name
            ).info.run_id
        params = rekeyed(trial.params.items())
        # MLflow sorts params as text, so the numeric ones are metrics too.
        numbers = {f"param.{key}": v for key, v in params.items() if is_number(v)}
        numbers |= {} if trial.value is None else {"value": trial.value}
        self._client.log_batch(
            run,
            [Metric(key, value, end, 0) for key, value in numbers.items()],
            [Param(key, str(value)[:_MAX_TEXT]) for key, value in params.items()],
        )
        self._client.set_terminated(run, _STATUS[trial.state], end)
        self._written.add(trial.number)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
