"""An experiment's results folder."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hpo import atomic, locks, passwords
from hpo.errors import HpoError, InputError, at
from hpo.records import ProblemInfo, Record, Study
from hpo.store import manifest, study_files, urls
from hpo.store.manifest import MANIFEST
from hpo.store.trials import Storage, mend_journal
from hpo.trial import Trial
from hpo.trial_table import tabulate
from hpo.usercode.fingerprint import digest

if TYPE_CHECKING:
    from hpo.results import Results


def load(folder: str | Path, storage: str | None = None) -> "Results":
    """The results in an experiment's folder, finished or not."""
    found = manifest.find(Path(folder))
    if len(found) > 1:
        raise InputError(f"{folder} holds several experiments: {', '.join(f.name for f in found)}")
    return Store(found[0], storage).results()


class Store:
    """One experiment's folder. Its attributes are the content of experiment.json."""

    def __init__(self, folder: Path, storage: str | None = None) -> None:
        self.folder = folder.resolve()
        self.journal = self.folder / "journal.log"
        self.name, self.official = self.folder.name, False
        self.id = secrets.token_hex(4)
        """Tells this folder's MLflow runs from those of a namesake."""
        self.problems: dict[str, ProblemInfo] = {}
        self.studies: list[Study] = []
        """Those of the latest run, by problem, then optimizer, then seed."""
        self.earlier: list[Study] = []
        """Those with results that the latest run left out."""
        self.stored_storage_url: str | None = None
        self.tracking_uri: str | None = None
        """Both without their passwords."""
        self.versions: dict[str, str] = {}
        self.reads: dict[str, dict[str, str | None]] = {}
        """By a problem's name, the hash of each file that its trials read, or None if written."""
        self.accepted: dict[str, list[str]] = {}
        """By a problem's name, the changes across which the user chose to keep its results."""
        self._read_manifest()
        self.storage_url = urls.anchored(storage) if storage else self.stored_storage_url

    @property
    def all_studies(self) -> list[Study]:
        return self.studies + self.earlier

    @property
    def run_id(self) -> str:
        """Names the temporary files of this folder's runs, so that one finds what the last left."""
        return digest([self.id, str(self.folder)])

    def _read_manifest(self) -> None:
        if not (self.folder / MANIFEST).exists():
            return
        with at(self.folder / MANIFEST):
            content = manifest.read_versioned((self.folder / MANIFEST).read_bytes())
        if not content.get(manifest.BLANKED):
            content = passwords.blank(content)
        vars(self).update(manifest.load(content, manifest.EXPERIMENT))
        self.problems = manifest.load_problems(content["entries"])
        self.studies = manifest.load_studies(content["entries"], earlier=False)
        self.earlier = manifest.load_studies(content["entries"], earlier=True)

    def save_manifest(self) -> None:
        entries = manifest.dump_entries(self.problems, self.studies, self.earlier)
        content = {"format": manifest.FORMAT, **manifest.dump(self, manifest.EXPERIMENT)}
        content[manifest.BLANKED] = True
        atomic.write(
            self.folder / MANIFEST, json.dumps(content | {"entries": entries}), durable=True
        )

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.name, self.journal, self.storage_url)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Be the one writer. The system frees the lock when the process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            # The wait outlasts the moment for which `is_running` takes the lock.
            lock = locks.acquire(self.folder / ".lock", timeout=0.3)
        except TimeoutError:
            raise HpoError(
                f"another driver is running in {self.folder}. Watch it with `hpo status`, "
                "or choose another --name"
            ) from None
        with lock:
            self._read_manifest()
            self._check_storage()
            mend_journal(self.journal)
            with self.storage.exclusive():
                try:
                    yield
                finally:
                    self.storage.sync()

    def is_running(self) -> bool:
        try:
            with locks.acquire(self.folder / ".lock", timeout=0.05, outwait_lease=False):
                return False
        except TimeoutError:
            return True

    def _check_storage(self) -> None:
        given = self.storage_url and urls.without_password(self.storage_url)
        before = self.stored_storage_url or (self.journal.exists() and self.journal.stat().st_size)
        # A database that has moved is welcome under its new address.
        if before and given != self.stored_storage_url and self.storage.empty:
            place = self.stored_storage_url or self.journal
            raise InputError(
                f"{self.name!r} keeps its trials in {place}. "
                "Leave out --storage to continue it, or start afresh with --name NEW"
            )
        self.stored_storage_url = given

    def study_folder(self, study: Study) -> Path:
        return self.folder / "studies" / study.key

    def trial_folder(self, study: Study, name: int | str) -> str:
        """Where the files of a trial, or of the final fit, go. It is relative to `folder`."""
        return f"studies/{study.key}/trials/{name}"

    def save(self, study: Study, files: study_files.Files) -> None:
        for name, content in files.items():
            atomic.write(self.study_folder(study) / name, content, durable=True)

    def is_done(self, study: Study) -> bool:
        return study_files.is_done(study_files.read_head(self.study_folder(study)))

    def has_results(self, study: Study) -> bool:
        return self.is_done(study) or bool(self.trials(study))

    def trials(self, study: Study) -> list[Trial]:
        """A study's trials in Optuna's storage. Empty for a benchmark, or without a journal."""
        stored = self.storage_url or self.journal.exists()
        has_trials = stored and not self.problems[study.problem].benchmark
        return self.storage.trials(study) if has_trials else []

    def record(self, study: Study, details: bool = True) -> Record:
        """All that is stored of a study. `details` are its populations and diagnostics."""
        record = study_files.decode(study, self.study_folder(study), details)
        if record and record.finished:
            return record
        trace = tabulate(self.trials(study))
        if record is None:
            return Record(study, trace)
        # The storage is ahead of the study's last checkpoint, which alone knows the rest.
        trace.populations, earlier = record.trace.populations, record.trace.counts
        trace.space = record.trace.space
        trace.counts.iterations = earlier.iterations
        trace.counts.random_fallbacks = earlier.random_fallbacks
        trace.counts.optimizer_seconds = earlier.optimizer_seconds
        return replace(record, trace=trace)

    def results(self, details: bool = True) -> "Results":
        """The studies of the latest run."""
        from hpo.results import Results  # brings pandas, which a first trial need not wait for

        problems = {}
        for label in dict.fromkeys(study.problem for study in self.studies):
            info = self.problems[label]
            accepted = self.accepted.get(info.name, [])
            notes = [f"Results were kept across a change ({change})." for change in accepted]
            problems[label] = replace(info, notes=(*info.notes, *notes))
        records = [self.record(study, details) for study in self.studies]
        return Results(self.name, problems, records, self.folder, self.versions, self.trials)
