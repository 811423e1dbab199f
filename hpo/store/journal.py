"""Trials in Optuna's journal file, and mending one that is torn or damaged."""

import json
import os
import shutil
import time
from collections.abc import Generator
from io import FileIO
from pathlib import Path
from typing import Any

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial

from hpo.errors import Damaged
from hpo.optuna_internals import finishing_logs
from hpo.store.backend import Backend

REPAIR = (
    "Restore the file from a backup, or run the experiment with --repair, which keeps the sound "
    "part and runs the other trials again"
)
_compact_json = json.JSONEncoder(separators=(",", ":")).encode


class _File(JournalFileBackend):
    """Optuna's journal file without its lock file, which a killed writer would leave behind."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path
        self._unsynced: FileIO | None = None  # open from a write until the next `sync`
        self.sound_lines = 0

    def read_logs(self, log_number_from: int) -> Generator[dict[str, Any], None, None]:
        for log in super().read_logs(log_number_from):
            yield log
            self.sound_lines += 1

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


class DamagedJournal(Damaged):
    def __init__(self, path: Path, sound_lines: int) -> None:
        super().__init__(f"{path} is damaged in line {sound_lines + 1:,}. {REPAIR}")
        self.sound_lines = sound_lines


class Journal(Backend):
    def __init__(self, path: Path) -> None:
        self._file = _File(path)
        lines = path.read_bytes().count(b"\n")
        try:
            self.storage = JournalStorage(self._file)
        except (ValueError, LookupError, TypeError, AttributeError, AssertionError):
            raise DamagedJournal(path, self._file.sound_lines) from None
        if self._file.sound_lines < lines:  # Optuna passes over a damaged last line
            raise DamagedJournal(path, self._file.sound_lines)

    def finish(self, trial_id: int, result: FrozenTrial) -> None:
        self._file.append_logs(finishing_logs(trial_id, result))

    def sync(self) -> None:
        self._file.sync()


def cut_torn_line(path: Path) -> None:
    """Cut off a last line that was not written whole. The next write would join onto it."""
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def repair(path: Path) -> Path | None:
    """Cut a damaged journal off at the damage, and give the path of a copy of it as it was.

    A line names a trial by counting those before it, so the later lines cannot be trusted.
    """
    try:
        Journal(path)
    except DamagedJournal as damage:
        copy = path.with_name(f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")
        shutil.copy(path, copy)
        lines = path.read_bytes().split(b"\n")[: damage.sound_lines]
        os.truncate(path, sum(len(line) + 1 for line in lines))
        return copy
    return None
