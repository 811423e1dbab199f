"""The record of trials: an Optuna storage that the driver alone writes."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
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
from hpo.records import Study
from hpo.running import urls
from hpo.samplers.method import Outcome, Space
from hpo.workload import Direction, Params


class _Journal(JournalFileBackend):
    """Optuna's journal file without its lock file, which a killed writer would leave behind."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.path, self.unsynced = path, False

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self.path.open("a") as file:
            file.writelines(json.dumps(log, separators=(",", ":")) + "\n" for log in logs)
        self.unsynced = True

    def sync(self) -> None:
        if self.unsynced:
            with self.path.open("ab") as file:
                os.fsync(file.fileno())
            self.unsynced = False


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
        self._counts: dict[str, int] = {}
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
                    self._ids[key] = study._study_id
                    self.reads[key] = study.user_attrs.get("reads", {})

    @property
    def empty(self) -> bool:
        return not self._ids

    def keep_reads(self, study: Study, reads: dict[str, str | None]) -> None:
        """A database outlives the results folder, so it too must know the study's data files."""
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

    def trials(self, study: Study) -> list[FrozenTrial]:
        """Finished trials, and WAITING ones that a later trial overtook."""
        if study.key not in self._ids:
            return []
        with self._explained():
            return self._storage.get_all_trials(self._ids[study.key], deepcopy=False)

    def trial(self, study: Study, number: int) -> FrozenTrial:
        with self._explained():
            return self._storage.get_trial(self._trial_id(study, number))

    def count(self, study: Study) -> int:
        if study.key not in self._counts:
            self._counts[study.key] = len(self.trials(study))
        return self._counts[study.key]

    def reserve(self, study: Study, direction: Direction, params: Params, space: Space) -> None:
        """Hold the next number for an unfinished trial, as Optuna numbers trials on creation."""
        template = optuna.create_trial(
            state=TrialState.WAITING, params=params, distributions=dict(space)
        )
        template.datetime_start = datetime.now()
        self._append(study, direction, template)

    def record(
        self, study: Study, direction: Direction, outcome: Outcome, attrs: dict[str, Any]
    ) -> None:
        """Store a finished trial, whose number is the next one or a reserved one."""
        values = None if outcome.value is None else [outcome.value]
        ours = {"marks": outcome.marks, "reused": outcome.reused}
        system_attrs: dict[str, Any] = (
            {"hpo": ours} if ours != {"marks": {}, "reused": None} else {}
        )
        if outcome.number == self.count(study):
            started, seconds = attrs["hpo"]["started"], attrs["hpo"]["seconds"]
            template = FrozenTrial(
                number=-1,
                trial_id=-1,
                state=outcome.state,
                value=outcome.value,
                datetime_start=datetime.fromtimestamp(started),
                datetime_complete=datetime.fromtimestamp(started + seconds),
                params=outcome.params,
                distributions=dict(outcome.distributions),
                user_attrs=attrs,
                system_attrs=system_attrs,
                intermediate_values=dict(outcome.progress),
            )
            self._append(study, direction, template)
            return
        with self._explained():
            storage, trial = self._storage, self._trial_id(study, outcome.number)
            reserved = storage.get_trial_params(trial)
            for name, distribution in outcome.distributions.items():
                if name not in reserved:
                    value = distribution.to_internal_repr(outcome.params[name])
                    storage.set_trial_param(trial, name, value, distribution)
            for key, value in attrs.items():
                storage.set_trial_user_attr(trial, key, value)
            for key, value in system_attrs.items():
                storage.set_trial_system_attr(trial, key, value)
            for step, value in outcome.progress.items():
                storage.set_trial_intermediate_value(trial, step, value)
            storage.set_trial_state_values(trial, outcome.state, values)

    def sync(self) -> None:
        """A written trial survives a kill at once, and a power cut after this."""
        if self._journal:
            self._journal.sync()

    def _trial_id(self, study: Study, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._ids[study.key], number)

    def _append(self, study: Study, direction: Direction, template: FrozenTrial) -> None:
        count = self.count(study)
        with self._explained():
            if study.key not in self._ids:
                # Names have at most 512 characters in a database.
                name = f"{study.problem[:120]}/{study.optimizer[:120]}/{study.key}"
                directions = [StudyDirection[direction.upper()]]
                self._ids[study.key] = self._storage.create_new_study(
                    directions, self._prefix + name
                )
            self._storage.create_new_trial(self._ids[study.key], template)
        self._counts[study.key] = count + 1

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlalchemy.exc.SQLAlchemyError, StorageInternalError, ImportError) as error:
            cause = urls.explain(error.__cause__ or error, self._url)
            if isinstance(error, ImportError):
                cause += ". For PostgreSQL, install the extra [postgres]"
            place = urls.without_password(str(self._url))
            raise HpoError(f"cannot use the storage {place}: {cause}") from None
