"""An experiment's results folder."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial

from hpo import atomic
from hpo.errors import HpoError, InputError, at
from hpo.records import Record, Study, Trace
from hpo.results import Results
from hpo.running import study_files, urls
from hpo.running.manifest import MANIFEST, Manifest, find
from hpo.running.storage import Storage, mend_journal
from hpo.samplers.method import Outcome
from hpo.samplers.traces import tabulate


def load(folder: str | Path, storage: str | None = None) -> Results:
    """The results in an experiment's folder, finished or not."""
    found = find(Path(folder))
    if len(found) > 1:
        raise InputError(f"{folder} holds several experiments: {', '.join(f.name for f in found)}")
    return Store(found[0], storage).results()


class Store:
    def __init__(self, folder: Path, storage: str | None = None) -> None:
        self.folder = folder.resolve()
        self.journal = self.folder / "journal.log"
        self.manifest = self.read_manifest()
        self.storage_url = urls.anchored(storage) if storage else self.manifest.storage

    def read_manifest(self) -> Manifest:
        if not (self.folder / MANIFEST).exists():
            return Manifest(self.folder.name, secrets.token_hex(4))
        with at(self.folder / MANIFEST):
            return Manifest.loads((self.folder / MANIFEST).read_bytes())

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.manifest.name, self.journal, self.storage_url)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Be the one writer. The system frees the lock when the process dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            # The wait outlasts the moment for which `is_running` takes the lock.
            lock = FileLock(self.folder / ".lock").acquire(timeout=0.3)
        except Timeout:
            raise HpoError(
                f"another driver is running in {self.folder}. Watch it with `hpo status`, "
                "or choose another --name"
            ) from None
        with lock:
            self.manifest = self.read_manifest()
            self._check_storage()
            mend_journal(self.journal)
            with self.storage.exclusive():
                try:
                    yield
                finally:
                    self.storage.sync()

    def is_running(self) -> bool:
        try:
            with FileLock(self.folder / ".lock", timeout=0.05):
                return False
        except Timeout:
            return True

    def _check_storage(self) -> None:
        given = self.storage_url and urls.without_password(self.storage_url)
        before = self.manifest.storage or (self.journal.exists() and self.journal.stat().st_size)
        # A database that has moved is welcome under its new address.
        if before and given != self.manifest.storage and self.storage.empty:
            place = self.manifest.storage or self.journal
            raise InputError(
                f"{self.manifest.name!r} keeps its trials in {place}. "
                "Leave out --storage to continue it, or start afresh with --name NEW"
            )
        self.manifest.storage = given

    def save_manifest(self) -> None:
        atomic.write(self.folder / MANIFEST, self.manifest.dumps(), durable=True)

    def study_folder(self, study: Study) -> Path:
        return self.folder / "studies" / study.key

    def save(self, study: Study, files: study_files.Files) -> None:
        for name, content in files.items():
            atomic.write(self.study_folder(study) / name, content, durable=True)

    def is_done(self, study: Study) -> bool:
        return study_files.is_done(study_files.read_head(self.study_folder(study)))

    def has_results(self, study: Study) -> bool:
        return self.is_done(study) or bool(self.trials(study))

    def trials(self, study: Study) -> list[FrozenTrial]:
        """Looking creates no journal."""
        return self.storage.trials(study) if self.storage_url or self.journal.exists() else []

    def record(self, study: Study, benchmark: bool, details: bool = True) -> Record:
        record = study_files.decode(study, self.study_folder(study), details)
        if record and record.finished:
            return record
        # The storage is ahead of the study's last checkpoint.
        stored = [] if benchmark else self.trials(study)
        trials, counts = tabulate([Outcome.of(t) for t in stored if t.state.is_finished()])
        if record is None:
            return Record(study, Trace(trials, [], counts))
        counts = replace(
            record.trace.counts,
            evaluations=counts.evaluations,
            failures=counts.failures,
            pruned=counts.pruned,
            repeats=counts.repeats,
            reused=counts.reused,
        )
        return replace(record, trace=Trace(trials, record.trace.populations, counts))

    def results(self, details: bool = True) -> Results:
        """The studies of the latest run. `details` are their populations and diagnostics."""
        manifest, problems, records = self.manifest, {}, []
        for entry in filter(lambda entry: entry.seeds, manifest.entries):
            accepted = manifest.accepted.get(entry.info.name, [])
            notes = [f"Results were kept across a change ({change})." for change in accepted]
            problems[entry.problem] = replace(entry.info, notes=(*entry.info.notes, *notes))
            records += [
                self.record(study, entry.info.benchmark, details) for study in entry.studies()
            ]
        return Results(manifest.name, problems, records, self.folder, manifest.versions)
