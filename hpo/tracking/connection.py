"""A client for the embedded SQLite store or for a tracking server."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run

from hpo.errors import HpoError
from hpo.tracking.mlflow_internals import CLASSIC_EXPERIMENT
from hpo.tracking.places import ARTIFACTS, DATABASE, UI_PORT, sqlite_uri, studies_page

_PAGE = 5000


class Connection:
    """An MLflow client for `uri` or, if that is None, for the embedded store in `out`."""

    def __init__(self, uri: str | None, out: Path) -> None:
        # The defaults block for four minutes against a dead server. Callers retry by themselves.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        self.place = uri, out
        self._out, self._server = out, None
        self._database = None if uri else out / DATABASE
        if self._database:
            uri = _embedded(self._database)
        elif uri and uri.startswith(("http://", "https://")):
            uri = self._server = _credentials_to_environment(uri).rstrip("/")
        self.client = MlflowClient(uri)

    def experiment(self, name: str) -> str:
        found = self.client.get_experiment_by_name(name)
        if found and found.lifecycle_stage != "active":
            raise HpoError(
                f"MLflow's experiment {name!r} was deleted, and keeps its name. Restore it with "
                f"`mlflow experiments restore -x {found.experiment_id}`, or run `mlflow gc`"
            )
        if found:
            return found.experiment_id
        # Left to itself, a database store puts artifacts under the current directory.
        artifacts = None if self._server else (self._out / ARTIFACTS).as_uri()
        return self.client.create_experiment(name, artifacts, CLASSIC_EXPERIMENT)

    def runs(self, experiment: str, tag: str, value: str) -> Iterator[Run]:
        """The runs whose `tag` is `value`. It is not escaped, so it must never be a user's text."""
        token = None
        while True:
            page = self.client.search_runs(
                [experiment], f"tags.{tag} = '{value}'", max_results=_PAGE, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def page(self, experiment: str) -> str:
        return studies_page(self._server or f"http://127.0.0.1:{UI_PORT}", experiment)

    def optimize(self) -> None:
        """Update SQLite's statistics, without which sorting runs by a metric takes seconds."""
        if self._database:
            with closing(sqlite3.connect(self._database, timeout=20)) as database:
                database.executescript("PRAGMA analysis_limit=1000; ANALYZE")


def _embedded(database: Path) -> str:
    if not sqlalchemy.event.contains(sqlalchemy.Engine, "connect", _sync_less):
        sqlalchemy.event.listen(sqlalchemy.Engine, "connect", _sync_less)
    with FileLock(database.with_name(f".{DATABASE}.lock")):
        if not database.exists():
            # Built aside: a kill halfway through MLflow's migrations would leave it unusable.
            partial = database.with_name(f".{os.getpid()}.{DATABASE}.partial")
            MlflowClient(sqlite_uri(partial)).search_experiments()
            with closing(sqlite3.connect(partial)) as built:
                built.execute("PRAGMA journal_mode=WAL")
            for leftover in database.parent.glob(f"{DATABASE}-*"):
                leftover.unlink()
            partial.rename(database)
    return sqlite_uri(database)


def _sync_less(connection: Any, _: Any) -> None:
    """Flush the embedded store to disk less often. `hpo sync` rewrites what a power cut loses."""
    if isinstance(connection, sqlite3.Connection):
        name = connection.execute("PRAGMA database_list").fetchone()[2]
        if name.endswith((DATABASE, f"{DATABASE}.partial")):
            connection.execute(f"PRAGMA synchronous={'NORMAL' if name.endswith('db') else 'OFF'}")


def _credentials_to_environment(uri: str) -> str:
    """Move the URI's user and password to the environment, as MLflow prints and stores the URI."""
    parts = urlsplit(uri)
    if parts.username:
        os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username)
    if parts.password:
        os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
