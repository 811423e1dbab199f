"""The experiment NAME: a run per study, and one for the comparison."""

import json
import re
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mlflow.entities import LoggedModelOutput, Metric, Param, RunTag

from hpo.records import ProblemInfo, Record, Study
from hpo.tracking import study_content
from hpo.tracking.connection import Connection
from hpo.tracking.keys import MAX_TEXT, rekeyed, texts
from hpo.tracking.mlflow_internals import artifact_repository
from hpo.tracking.places import trials_link
from hpo.tracking.trials import MissingTrial, TrialRuns
from hpo.trial import Trial
from hpo.usercode.fingerprint import digest
from hpo.workload import Params

_COMPARISON = "comparison"
_ENDED = "ended-"


@dataclass
class _Run:
    id: str
    start: int
    artifacts: str
    status: str = "RUNNING"
    revision: str | None = None
    params: Collection[str] = ()
    """Those that it had when it was found. MLflow refuses to change one."""
    generations: int = 0


class Destination(NamedTuple):
    """Where the runs of a results folder go."""

    name: str
    record: str
    versions: Mapping[str, str]
    experiment: str


@dataclass(frozen=True)
class MissingStudy:
    """A finished benchmark study that has no run yet."""

    destination: Destination
    read: Callable[[], Record | None]
    info: ProblemInfo
    folder: Path
    revision: str
    cost = 3

    def write(self, connection: Connection) -> None:
        if record := self.read():
            Tracker(connection, self.destination).log_study(
                record, self.info, self.folder, self.revision
            )


class Tracker:
    """After `find_runs`, every write can be repeated after a fault, and leaves each record once."""

    def __init__(self, connection: Connection, destination: Destination) -> None:
        self._connection, self._client = connection, connection.client
        self._name, self._record, self._versions, self.experiment = destination
        self._runs: dict[str, _Run] = {}
        self._trials: dict[str, TrialRuns] = {}
        self._found: set[str] = set()

    def find_runs(self) -> None:
        found = self._connection.runs(self.experiment, "record", self._record)
        for run in sorted(found, key=lambda run: "revision" not in run.data.tags):
            info, revision = run.info, run.data.tags.get("revision", "")
            # A study's last revision is written with its last batch, just before its status.
            whole = info.status in ("FINISHED", "FAILED") or not revision.startswith(_ENDED)
            revision = revision.removeprefix(_ENDED) if whole else ""
            own = _Run(
                info.run_id,
                info.start_time,
                info.artifact_uri,
                info.status,
                revision or None,
                set(run.data.params),
            )
            if self._runs.setdefault(run.data.tags["study"], own) is not own:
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

    def has_run(self, study: Study) -> bool:
        return self._id(study) in self._runs

    def revision(self, study: Study) -> str | None:
        run = self._runs.get(self._id(study))
        return run.revision if run else None

    def take_missing(
        self, study: Study, trials: Sequence[Trial], results: Path
    ) -> list[MissingTrial]:
        """Open the study before writing them: one without a run is taken to have no trials."""
        if not trials:
            return []
        if (key := self._id(study)) not in self._trials:
            tags, new = self._tags(study), key not in self._found
            self._trials[key] = TrialRuns(self._connection, self._trials_experiment, tags, new)
        return self._trials[key].take_missing(trials, results)

    def open_study(self, study: Study, info: ProblemInfo) -> _Run:
        key = self._id(study)
        if key not in self._runs:
            tags = self._tags(study) | {"record": self._record, "kind": "study"}
            tags["versions"] = ", ".join(f"{name} {v}" for name, v in self._versions.items())
            tags["fingerprint"] = digest(study.identity["problem"])
            if not info.benchmark:
                link = trials_link(self._trials_experiment, key, info.goal)
                tags["mlflow.note.content"] = f"[The trials of this study]({link})"
            self._create(key, f"{study.optimizer} seed {study.seed} on {study.problem}", tags)
        run = self._runs[key]
        if run.status == "FAILED":
            self._client.set_tag(run.id, "error", "")
        if run.status in ("KILLED", "FAILED"):
            self._client.update_run(run.id, "RUNNING")
            run.status, run.revision = "RUNNING", None
        return run

    def _create(self, key: str, name: str, tags: Mapping[str, str]) -> _Run:
        now = int(time.time() * 1000)
        created = self._client.create_run(self.experiment, now, dict(tags), name)
        return self._runs.setdefault(key, _Run(created.info.run_id, now, created.info.artifact_uri))

    def log_study(self, record: Record, info: ProblemInfo, folder: Path, revision: str) -> None:
        study = record.study
        run = self.open_study(study, info)
        files = study_content.files(record, info, run.generations)
        if not info.benchmark:
            described = {"settings": info.settings, **study.identity, "notes": info.notes}
            files["setup.json"] = json.dumps(described, indent=1).encode()
            files |= {path.name: path.read_bytes() for path in folder.glob("populations.arrow")}
        self._upload(run, files)
        run.generations = len(record.trace.populations)

        ended = record.finished or bool(record.error)
        tags = {"revision": _ENDED + revision if ended else revision}
        tags |= {"error": record.error[-MAX_TEXT:]} if record.error else {}
        best = study_content.best_params(record, info)
        if record.finished and (folder / "model").is_dir():
            tags["model"] = self._log_model(run, record, best, folder / "model")
        params = {
            "budget": study.budget,
            "direction": info.direction,
            **{f"optimizer.{name}": value for name, value in study.settings.items()},
            **{f"problem.{name}": value for name, value in info.settings.items()},
            **best,
        }
        self._client.log_batch(
            run.id,
            # One timestamp for all makes a point that is logged again the same point.
            [Metric(k, v, run.start, step) for k, v, step in study_content.metrics(record, info)],
            [Param(*item) for item in texts(params).items() if item[0] not in run.params],
            [RunTag(*item) for item in tags.items()],
        )
        if ended:
            failed = record.error or info.goal.best(record.trace.trials) is None
            run.status = "FAILED" if failed else "FINISHED"
            self._client.set_terminated(run.id, run.status)
        run.revision = revision

    def _upload(self, run: _Run, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_bytes(content)
            artifact_repository(run.artifacts, self._client.tracking_uri).log_artifacts(folder)

    def _log_model(self, run: _Run, record: Record, best: Params, folder: Path) -> str:
        client, tags = self._client, self._tags(record.study)
        found = client.search_logged_models([self.experiment], f"tags.study = '{tags['study']}'")
        name = re.sub("[/:.%\"']", "_", f"{tags['optimizer']} seed {tags['seed']}")
        about = self.experiment, name, run.id, tags, texts(best)
        model = found[0] if found else client.create_logged_model(*about)
        step, scores = record.trace.counts.evaluations, rekeyed(record.metrics).items()
        client.log_batch(
            run.id, [Metric(*score, run.start, step, model.model_id) for score in scores]
        )
        client.log_model_artifacts(model.model_id, str(folder))
        client.finalize_logged_model(model.model_id, "READY")
        outputs = client.get_run(run.id).outputs
        if not (outputs and outputs.model_outputs):
            client.log_outputs(run.id, [LoggedModelOutput(model.model_id, 0)])
        return f"models:/{model.model_id}"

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
