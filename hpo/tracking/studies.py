"""The experiment NAME: a run per study, and one for the comparison."""

import json
import tempfile
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from mlflow.entities import LoggedModelOutput, Metric, Param
from optuna.trial import FrozenTrial

from hpo.analysis import study_plots
from hpo.records import ProblemInfo, Record, Study
from hpo.tracking import populations
from hpo.tracking.connection import Connection
from hpo.tracking.keys import rekeyed
from hpo.tracking.places import trials_link
from hpo.tracking.trials import TrialRuns, is_number

_CURVE_POINTS = 200
_BENCHMARK_CURVE_POINTS = 16
_COMPARISON = "comparison"
_MAX_TEXT = 5000


@dataclass
class _Run:
    id: str
    start: int
    status: str = "RUNNING"
    revision: str | None = None
    generations: int = 0
    params: Mapping[str, str] | None = None
    """What to log with its next batch."""


class Tracker:
    """Every write can be repeated after a fault, and leaves each record once."""

    def __init__(
        self, connection: Connection, name: str, record: str, versions: Mapping[str, str]
    ) -> None:
        self._connection, self._client = connection, connection.client
        self._name, self._record, self._versions = name, record, versions
        self.experiment = connection.experiment(name)
        self._runs: dict[str, _Run] = {}
        self._trials: dict[str, TrialRuns] = {}
        found = connection.runs(self.experiment, "record", record)
        for run in sorted(found, key=lambda run: "revision" not in run.data.tags):
            info, tags = run.info, run.data.tags
            own = _Run(info.run_id, info.start_time, info.status, tags.get("revision"))
            if self._runs.setdefault(tags["study"], own) is not own:
                self._client.delete_run(info.run_id)
        self._found = set(self._runs)

    @cached_property
    def _trials_experiment(self) -> str:
        return self._connection.experiment(f"{self._name}/trials")

    def _tags(self, study: Study) -> dict[str, str]:
        names = {"problem": study.problem, "optimizer": study.optimizer, "seed": str(study.seed)}
        return names | {"study": self._id(study)}

    def _id(self, study: Study) -> str:
        return f"{self._record}-{study.key}"

    def revision(self, study: Study) -> str | None:
        run = self._runs.get(self._id(study))
        return run.revision if run else None

    def missing_trials(self, study: Study, trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
        if not trials:
            return []
        if (key := self._id(study)) not in self._trials:
            new = key not in self._found  # a study's run is created before its trials' runs
            self._trials[key] = TrialRuns(self._connection, self._trials_experiment, key, new)
        return self._trials[key].missing(trials)

    def log_trial(self, study: Study, trial: FrozenTrial) -> None:
        self._trials[self._id(study)].log(trial, self._tags(study))

    def open_study(self, study: Study, info: ProblemInfo, details: Mapping[str, Any]) -> None:
        key, identity = self._id(study), details["identity"]
        if key not in self._runs:
            tags = self._tags(study) | {"record": self._record, "kind": "study"}
            tags["versions"] = ", ".join(f"{name} {v}" for name, v in self._versions.items())
            tags["fingerprint"] = f"{zlib.crc32(json.dumps(identity['problem']).encode()):08x}"
            if not info.benchmark:
                link = trials_link(self._trials_experiment, key)
                tags["mlflow.note.content"] = f"[The trials of this study]({link})"
            self._create(key, f"{study.optimizer} on {study.problem}, seed {study.seed}", tags)
        run = self._runs[key]
        if run.status not in ("RUNNING", "FINISHED"):
            self._client.update_run(run.id, "RUNNING")
            run.status = "RUNNING"
        settings = {
            "budget": study.budget,
            "direction": info.direction,
            **{f"optimizer.{name}": value for name, value in study.settings.items()},
            **{f"problem.{name}": value for name, value in details["settings"].items()},
        }
        run.params = _texts(settings)
        self._details = details

    def _create(self, key: str, name: str, tags: Mapping[str, str]) -> _Run:
        now = int(time.time() * 1000)
        created = self._client.create_run(self.experiment, now, dict(tags), name)
        return self._runs.setdefault(key, _Run(created.info.run_id, now))

    def log_study(self, record: Record, info: ProblemInfo, folder: Path, revision: str) -> None:
        run, best = self._runs[self._id(record.study)], record.best(info.direction)
        params = dict(run.params or {})
        # One timestamp for all makes a point that is logged again the same point.
        metrics = [Metric(key, v, run.start, step) for key, v, step in _metrics(record, info)]
        if record.finished and best is not None:
            params |= _texts({f"best.{name}": v for name, v in record.params(best).items()})
        self._client.log_batch(run.id, metrics, [Param(*item) for item in params.items()])
        self._log_files(run, record, info, folder)
        if record.finished and (folder / "model").is_dir():
            self._log_model(run, record, folder / "model")
        if record.error:
            self._client.set_tag(run.id, "error", record.error[-_MAX_TEXT:])
        if record.finished or record.error:
            run.status = "FAILED" if record.error or best is None else "FINISHED"
            self._client.set_terminated(run.id, run.status)
            self._trials.pop(self._id(record.study), None)
            self._found.add(self._id(record.study))
        self._client.set_tag(run.id, "revision", revision)
        run.revision = revision

    def _log_files(self, run: _Run, record: Record, info: ProblemInfo, folder: Path) -> None:
        snapshots = record.trace.populations
        files = dict(study_plots.draw(record, info))
        if info.benchmark:
            files["trials.csv"] = _trials_csv(record)
            files |= {"populations.csv": populations.as_csv(snapshots)} if snapshots else {}
        else:
            for snapshot in snapshots[run.generations :]:
                name = f"populations/generation_{snapshot.iteration:05}.csv"
                files[name] = populations.as_csv([snapshot])
            if snapshots:
                files["populations.arrow"] = (folder / "populations.arrow").read_bytes()
            files["setup.json"] = json.dumps(
                {**self._details, "notes": info.notes}, indent=1
            ).encode()
        self._upload(run, files)
        run.generations = len(snapshots)

    def _upload(self, run: _Run, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_bytes(content)
            self._client.log_artifacts(run.id, folder)

    def _log_model(self, run: _Run, record: Record, folder: Path) -> None:
        client, tags = self._client, self._tags(record.study)
        found = client.search_logged_models([self.experiment], f"tags.study = '{tags['study']}'")
        model = (
            found[0]
            if found
            else client.create_logged_model(self.experiment, "model", run.id, tags)
        )
        client.log_model_artifacts(model.model_id, str(folder))
        client.finalize_logged_model(model.model_id, "READY")
        outputs = client.get_run(run.id).outputs
        if not (outputs and outputs.model_outputs):
            client.log_outputs(run.id, [LoggedModelOutput(model.model_id, 0)])
        client.set_tag(run.id, "model", f"models:/{model.model_id}")

    def log_comparison(self, folder: Path) -> None:
        paths = [folder / "report.html", folder / "summary.csv"]
        if files := {path.name: path.read_bytes() for path in paths if path.exists()}:
            key = f"{self._record}-{_COMPARISON}"
            tags = {"record": self._record, "study": key, "kind": _COMPARISON}
            run = self._runs.get(key) or self._create(key, _COMPARISON, tags)
            self._upload(run, files)
            self._client.set_terminated(run.id)
            run.status = "FINISHED"

    def stop_unfinished(self) -> None:
        for run in self._runs.values():
            if run.status == "RUNNING":
                self._client.set_terminated(run.id, "KILLED")
                run.status = "KILLED"


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value)[:_MAX_TEXT] for key, value in rekeyed(values.items()).items()}


def _metrics(record: Record, info: ProblemInfo) -> list[tuple[str, Any, int]]:
    """Key, value and step, where a step is a number of evaluations."""
    spent, values = record.curve(info.direction)
    total = record.trace.counts.evaluations
    points = _BENCHMARK_CURVE_POINTS if info.benchmark else _CURVE_POINTS
    if len(spent) > points:
        kept = np.unique(np.searchsorted(spent, np.geomspace(spent[0], spent[-1], points) - 1e-6))
        spent, values = spent[kept], values[kept]
    curve = dict(zip(spent.tolist(), values.tolist(), strict=True))
    last: dict[str, Any] = {}
    if curve:
        curve.setdefault(max(total, *curve), values[-1])
        last |= {} if info.optimum is None else {info.measure: float(info.shown(values[-1]))}
    counts = asdict(record.trace.counts)
    last |= {"evaluations": total} if info.benchmark else counts
    last |= record.metrics
    if record.finished and not info.benchmark and (best := record.best(info.direction)) is not None:
        last |= {f"best.{name}": value for name, value in record.params(best).items()}
    numbers = {key: value for key, value in rekeyed(last.items()).items() if is_number(value)}
    return [
        *[("best_value", value, step) for step, value in curve.items()],
        *[(key, value, total) for key, value in numbers.items()],
    ]


def _trials_csv(record: Record) -> bytes:
    columns = record.trace.trials.items()
    table = pa.table({name: c.astype(str) if c.dtype == object else c for name, c in columns})
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink)
    return sink.getvalue().to_pybytes()
