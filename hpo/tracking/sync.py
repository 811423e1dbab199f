"""Bringing MLflow up to date with a results folder."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from hpo import locks
from hpo.errors import HpoError
from hpo.store import urls
from hpo.store.folder import Store
from hpo.tracking.connection import Connection, is_busy
from hpo.tracking.copier import Copier

Say = Callable[[str], None]
_REPORT_SECONDS = 10.0
_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 60.0


def sync(store: Store, tracking_uri: str | None, say: Say) -> str:
    """Copy what is missing. Returns the page of studies."""
    with explained("update MLflow", tracking_uri), one_writer(store):
        connection = Connection(tracking_uri, store.folder.parent, say)
        return finish(connection, store, say, store.is_running())


def finish(
    connection: Connection, store: Store, say: Say, running: bool, copier: Copier | None = None
) -> str:
    """Copy all that is left, and wait whenever the server is busy. Returns the page of studies."""
    pause, least = _PAUSE_SECONDS, None
    while True:
        try:
            with closing(copier or Copier(connection, store, say)) as copier:
                for left in reported(copier.catch_up(running), say):
                    if least is None or left < least:
                        pause, least = _PAUSE_SECONDS, left
                if not running:
                    copier.log_comparison()
                break
        except Exception as error:
            if not is_busy(error) or pause > _LONGEST_PAUSE_SECONDS:
                raise
        say(f"MLflow's server is busy. Trying again in {pause:.0f} s.")
        time.sleep(pause)
        copier, pause = None, 2 * pause
    if connection.embedded:
        connection.embedded.optimize()
        if connection.client.search_registered_models(max_results=1):
            connection.embedded.back_up()
    return connection.page(copier.experiment)


def reported(steps: Iterator[int], say: Say) -> Iterator[int]:
    """The same numbers of records that are left, of which the user hears now and then."""
    told_at = time.monotonic()
    for left in steps:
        if time.monotonic() - told_at > _REPORT_SECONDS:
            told_at = time.monotonic()
            say(f"MLflow: {left:,} records to go.")
        yield left


@contextmanager
def one_writer(store: Store) -> Iterator[None]:
    """MLflow has no unique keys, so two writers would each create the missing runs."""
    try:
        lock = locks.acquire(store.folder / ".mlflow.lock", timeout=20)
    except TimeoutError:
        raise HpoError(f"another process is copying {store.folder} to MLflow") from None
    with lock:
        yield


@contextmanager
def explained(action: str, tracking_uri: str | None) -> Iterator[None]:
    """Turn any error into a line without passwords."""
    try:
        yield
    except HpoError:
        raise
    except Exception as error:
        raise HpoError(f"cannot {action}: {urls.explain(error, tracking_uri)}") from None
