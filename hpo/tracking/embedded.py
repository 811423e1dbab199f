"""The embedded store: mlflow.db and mlartifacts/, beside the results folders."""

import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import sqlalchemy
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from hpo import locks
from hpo.errors import HpoError
from hpo.tracking import disks
from hpo.tracking.mlflow_internals import ARTIFACT_COLUMNS, NOTE_COLUMNS, OTHER_SCHEMA
from hpo.tracking.places import ARTIFACTS, BACKUP, DATABASE, sqlite_uri

_LOCK_SECONDS = 600.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class EmbeddedStore:
    """The store in the folder `out`."""

    def __init__(self, out: Path) -> None:
        self.out = out.resolve()
        self.database, self.artifacts = self.out / DATABASE, self.out / ARTIFACTS
        self.uri = sqlite_uri(self.database)
        self.is_local = disks.is_local(self.out)
        self.rebuilt = False
        """Whether `prepare` had to replace the database, so that runs are missing from it."""
        self._backup = self.out / BACKUP
        if not sqlalchemy.event.contains(sqlalchemy.Engine, "connect", _on_connect):
            sqlalchemy.event.listen(sqlalchemy.Engine, "connect", _on_connect)
            sqlalchemy.event.listen(sqlalchemy.Engine, "checkout", _on_checkout)

    def prepare(self, say: Callable[[str], None]) -> None:
        """Make the store usable here, whether it is missing, damaged, moved or out of date."""
        try:
            with locks.acquire(self.out / f".{DATABASE}.lock", _LOCK_SECONDS):
                if not self.is_local:
                    self._leave_wal()
                if not _is_sound(self.database):
                    self._rebuild(say)
                self._upgrade(say)
                self._relocate()
        except sqlite3.Error as error:
            hint = "" if self.is_local else ". If its disk has no file locks, use --tracking-uri"
            raise HpoError(f"cannot use {self.database}: {error}{hint}") from None
        # It holds what the trials printed.
        self.artifacts.mkdir(exist_ok=True)
        with suppress(PermissionError):
            self.artifacts.chmod(0o700)

    def back_up(self) -> None:
        """Keep a copy for what the results cannot give again: the registry, notes, other runs."""
        draft = self._draft()
        try:
            with closing(_connect(self.database)) as database:
                # This reads every row, so a damaged database never replaces a sound copy.
                database.execute("VACUUM INTO ?", [str(draft)])
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            shutil.copymode(self.database, draft)
            draft.replace(self._backup)
        except sqlite3.Error as error:
            raise HpoError(f"cannot copy {self.database} to {BACKUP}: {error}") from None
        finally:
            draft.unlink(missing_ok=True)

    def optimize(self) -> None:
        """Update SQLite's statistics, without which sorting runs by a metric takes seconds."""
        with closing(_connect(self.database)) as database:
            database.executescript("PRAGMA analysis_limit=1000; ANALYZE")

    def _draft(self) -> Path:
        return self.out / f".{secrets.token_hex(4)}.{DATABASE}.partial"

    def _leave_wal(self) -> None:
        """Stop using SQLite's write-ahead log, which needs memory that all its users share."""
        if not self.database.exists():
            return
        with closing(_connect(self.database)) as database:
            try:
                # Alone in the file, SQLite reads the log without that memory.
                database.execute("PRAGMA locking_mode=EXCLUSIVE")
                database.execute("PRAGMA journal_mode=DELETE")
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    raise

    def _rebuild(self, say: Callable[[str], None]) -> None:
        # Built aside: a kill halfway through MLflow's migrations would leave it unusable.
        draft, restored = self._draft(), _is_sound(self._backup)
        if restored:
            shutil.copy(self._backup, draft)
        else:
            MlflowClient(sqlite_uri(draft)).search_experiments()
        if self.is_local:
            with closing(_connect(draft)) as database:
                database.execute("PRAGMA journal_mode=WAL")
        origin = f"{BACKUP} and the results" if restored else "the results"
        way_on = f"It is rebuilt from {origin}; `hpo sync` fills in every experiment."
        if self.database.exists():
            aside = f"{DATABASE}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
            for file in [*self.out.glob(f"{DATABASE}-*"), self.database]:
                file.rename(self.out / (aside + file.name.removeprefix(DATABASE)))
            say(f"{self.database} was damaged, and is kept as {aside}. {way_on}")
        elif restored:
            say(f"{self.database} was missing. {way_on}")
        for leftover in self.out.glob(f"{DATABASE}-*"):
            leftover.unlink()
        draft.rename(self.database)
        self.rebuilt = True

    def _upgrade(self, say: Callable[[str], None]) -> None:
        try:
            MlflowClient(self.uri)
        except MlflowException as error:
            if OTHER_SCHEMA not in error.message:
                raise
            self.back_up()
            command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", self.uri]
            if subprocess.run(command, capture_output=True).returncode:
                raise HpoError(
                    f"{self.database} was written by a newer MLflow. Upgrade MLflow to use it"
                ) from None
            say(f"{self.database} is upgraded for this MLflow. {BACKUP} has it as it was.")

    def _relocate(self) -> None:
        """Point a store that was moved or copied to the files beside it. MLflow has no call."""
        here = self.artifacts.as_uri()
        with closing(_connect(self.database)) as database, database:
            roots = database.execute(
                "SELECT DISTINCT artifact_location FROM experiments "
                "WHERE artifact_location LIKE ? AND artifact_location != ?",
                [f"file:%/{ARTIFACTS}", here],
            )
            for (old,) in roots.fetchall():
                for table, column in ARTIFACT_COLUMNS:
                    database.execute(
                        f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1)"
                        f" WHERE instr({column} || '/', :old || '/') = 1",
                        {"here": here, "old": old},
                    )
                before = sqlite_uri(Path(unquote(urlsplit(old).path)).with_name(DATABASE))
                for table, column in NOTE_COLUMNS:  # they have code that loads the model
                    database.execute(
                        f"UPDATE {table} SET {column} = replace({column}, ?, ?)",
                        [repr(before), repr(self.uri)],
                    )


def _connect(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=20)


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def _is_sound(file: Path) -> bool:
    """Whether the file is a whole database of MLflow. One that is locked or unreadable raises."""
    if not file.exists():
        return False
    with closing(_connect(file)) as database:
        try:
            verdict = database.execute("PRAGMA quick_check(1)").fetchone()[0]
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        except sqlite3.DatabaseError as error:
            if _is_damage(error):
                return False
            raise
        except UnicodeDecodeError:  # SQLite's message quotes the damaged bytes
            return False
    return verdict == "ok" and "experiments" in tables


def _on_connect(connection: Any, record: Any) -> None:
    """Flush the embedded store to disk less often. `hpo sync` rewrites what a power cut loses."""
    if not isinstance(connection, sqlite3.Connection):
        return
    name = connection.execute("PRAGMA database_list").fetchone()[2]
    if name.endswith(f"{DATABASE}.partial"):
        connection.execute("PRAGMA synchronous=OFF")
    elif name.endswith(DATABASE):
        connection.execute("PRAGMA synchronous=NORMAL")
        record.info[DATABASE] = name, os.stat(name).st_ino


def _on_checkout(connection: Any, record: Any, proxy: Any) -> None:
    """Connect again once the file has been replaced. MLflow keeps its connections for good."""
    if DATABASE in record.info:
        name, inode = record.info[DATABASE]
        if os.stat(name).st_ino != inode:
            raise sqlalchemy.exc.DisconnectionError
