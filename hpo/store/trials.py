"""The record of trials: an Optuna storage that the driver alone writes."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from io import FileIO
from itertools import takewhile
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import JournalStorage, RDBStorage, get_storage
from optuna.storages.journal import JournalFileBackend
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from hpo.errors import HpoError
from hpo.optuna_internals import id_of
from hpo.records import Study
from hpo.store import manifest, urls
from hpo.trial import Trial
from hpo.workload import Direction

_compact_json = json.JSONEncoder(separators=(",", ":")).encode


class _Journal(JournalFileBackend):
    """Optuna's journal file without its lock file, which a killed writer would leave behind."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path
        self._unsynced: FileIO | None = None  # open from a write until the next `sync`

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        file = self._unsynced = self._unsynced or FileIO(self._path, "a")
        lines = "".join(f"{_compact_json(log)}\n" for log in logs).encode()
        while lines:  # a disk that is filling up takes a part, and raises only on the next write
            lines = lines[file.write(lines) :]

    def sync(self) -> None:
        if file := self._unsynced:
            self._unsynced = None
            with file:
                os.fsync(file.fileno())


def mend_journal(path: Path) -> None:
    """Cut off a torn last line. The next write would join onto it and ruin the file."""
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


class Storage:
    """One experiment's studies, by key, in a journal file or a database."""

    def __init__(self, name: str, journal: Path, url: str | None) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._prefix, self._url = f"{name}/", url
        self._journal = None if url else _Journal(journal)
        self._ids: dict[str, int] = {}
        self.reads: dict[str, dict[str, str | None]] = {}
        """By study, the hashes that `keep_reads` stored."""
        self._counts: dict[str, int] = {}
        self._settled: dict[str, list[Trial]] = {}  # each study's trials before its first open one
        with self._explained():
            self._database = RDBStorage(url) if url else None
        # A database gets Optuna's cache of finished trials.
        self._storage = (
            JournalStorage(self._journal) if self._journal else get_storage(self._database)
        )
        self.refresh()

    def refresh(self) -> None:
        """Find the studies that were added since."""
        with self._explained():
            for study in self._storage.get_all_studies():
                if study.study_name.startswith(self._prefix):
                    key = study.study_name.rpartition("/")[2]
                    self._ids[key] = id_of(study)
                    self.reads[key] = study.user_attrs.get("reads", {})

    @property
    def empty(self) -> bool:
        return not self._ids

    def keep_reads(self, study: Study, reads: dict[str, str | None]) -> None:
        """Store the hashes of a study's data files in a database, which outlives the folder."""
        if self._database and reads != self.reads.get(study.key, {}):
            with self._explained():
                self._storage.set_study_user_attr(self._ids[study.key], "reads", reads)
            self.reads[study.key] = dict(reads)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep out drivers on other machines, which the folder's lock cannot see."""
        storage = self._database
        if not storage or storage.engine.name != "postgresql":
            yield
            return
        lock = sqlalchemy.func.pg_try_advisory_lock(zlib.crc32(self._prefix.encode()))
        connection = storage.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        try:
            if not connection.scalar(sqlalchemy.select(lock)):
                raise HpoError(f"another driver is running {self._prefix[:-1]!r} on this storage")
            yield
        finally:
            connection.invalidate()  # ends the session, and the lock with it

    def trials(self, study: Study) -> list[Trial]:
        """A study's trials by number: the finished ones, and running ones that were overtaken."""
        if study.key not in self._ids:
            return []
        with self._explained():
            stored = self._storage.get_all_trials(self._ids[study.key], deepcopy=False)
        settled = self._settled.setdefault(study.key, [])
        rest = [_from_stored(trial) for trial in stored[len(settled) :]]
        trials = settled + rest
        settled += takewhile(lambda trial: trial.finished, rest)
        return trials

    def count(self, study: Study) -> int:
        if study.key not in self._counts:
            self._counts[study.key] = len(self.trials(study))
        return self._counts[study.key]

    def add(self, study: Study, direction: Direction, trial: Trial) -> None:
        """Store the study's next trial, or the result of one that was stored as running."""
        stored, count = _to_stored(trial), self.count(study)
        with self._explained():
            if study.key not in self._ids:
                # Names have at most 512 characters in a database.
                name = f"{self._prefix}{study.problem[:120]}/{study.optimizer[:120]}/{study.key}"
                directions = [StudyDirection[direction.upper()]]
                self._ids[study.key] = self._storage.create_new_study(directions, name)
            if trial.number < count:
                self._complete(self._ids[study.key], stored)
            else:
                self._storage.create_new_trial(self._ids[study.key], stored)
                self._counts[study.key] = count + 1

    def sync(self) -> None:
        """Make the written trials survive a power cut. They survive a kill without this."""
        if self._journal:
            self._journal.sync()

    def _complete(self, study_id: int, result: FrozenTrial) -> None:
        storage = self._storage
        trial = storage.get_trial_id_from_study_id_trial_number(study_id, result.number)
        known = storage.get_trial_params(trial)
        for name, distribution in result.distributions.items():
            if name not in known:
                value = distribution.to_internal_repr(result.params[name])
                storage.set_trial_param(trial, name, value, distribution)
        for key, value in result.user_attrs.items():
            storage.set_trial_user_attr(trial, key, value)
        for key, value in result.system_attrs.items():
            storage.set_trial_system_attr(trial, key, value)
        for step, value in result.intermediate_values.items():
            storage.set_trial_intermediate_value(trial, step, value)
        storage.set_trial_state_values(trial, result.state, result.values)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a database's error into a message without passwords."""
        try:
            yield
        except (sqlalchemy.exc.SQLAlchemyError, StorageInternalError, ImportError) as error:
            cause = urls.explain(error.__cause__ or error, self._url)
            if isinstance(error, ImportError):
                cause += ". For PostgreSQL, install the extra [postgres]"
            place = urls.without_password(str(self._url))
            raise HpoError(f"cannot use the storage {place}: {cause}") from None


def _to_stored(trial: Trial) -> FrozenTrial:
    """A trial as Optuna stores it. One that is still running is stored as WAITING."""
    user_attrs, system_attrs = {}, {}
    if trial.finished:
        user_attrs = {**trial.attrs, "hpo": manifest.dump(trial, manifest.TRIAL_USER)}
    if trial.pruner_state or trial.stops or trial.reused is not None:
        system_attrs = {"hpo": manifest.dump(trial, manifest.TRIAL_SYSTEM)}
    ended = datetime.fromtimestamp(trial.started + trial.seconds) if trial.finished else None
    return FrozenTrial(
        number=trial.number,
        trial_id=-1,
        state=TrialState[trial.state] if trial.finished else TrialState.WAITING,
        value=trial.value,
        datetime_start=datetime.fromtimestamp(trial.started) if trial.finished else datetime.now(),
        datetime_complete=ended,
        params=trial.params,
        distributions=dict(trial.distributions),
        user_attrs=user_attrs,
        system_attrs=system_attrs,
        intermediate_values=dict(trial.reports),
    )


def _from_stored(stored: FrozenTrial) -> Trial:
    attrs = dict(stored.user_attrs)
    ours = manifest.load(attrs.pop("hpo", {}), manifest.TRIAL_USER)
    ours |= manifest.load(stored.system_attrs.get("hpo", {}), manifest.TRIAL_SYSTEM)
    return replace(Trial.from_optuna(stored), attrs=attrs, **ours)
