"""Writing many runs. MLflow's client is bound by one core, so a backlog gets more processes."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Protocol

from hpo.lazy import collect_seldom
from hpo.tracking.connection import Connection

_BACKLOG = 300  # trials, which take longer to write than a process takes to start
_CHUNK = 20
_HELPERS = min((os.cpu_count() or 1) - 1, 3)


class Missing(Protocol):
    """A run that MLflow does not have yet. Any process can write it."""

    cost: int
    """The work of writing it, counted in trials."""

    def write(self, connection: Connection) -> None: ...


class Writers:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._pool: ProcessPoolExecutor | None = None

    def write(self, runs: Sequence[Missing]) -> Generator[int, None, None]:
        """Write the runs, yielding now and then how many more have been written."""
        if self._pool is None and _HELPERS and sum(run.cost for run in runs) > _BACKLOG:
            spawn = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(_HELPERS, spawn, _start_helper)
        chunks = [runs[n : n + _CHUNK] for n in range(0, len(runs), _CHUNK)][::-1]
        given: set[Future[int]] = set()
        try:
            while chunks or given:
                while self._pool and len(chunks) > 1 and len(given) < 2 * _HELPERS:
                    given.add(self._pool.submit(_write_to, *self._connection.place, chunks.pop()))
                if chunks:
                    yield _write(self._connection, chunks.pop())
                done, given = wait(given, 0 if chunks else None, FIRST_COMPLETED)
                yield sum(future.result() for future in done)
        except BaseException:
            # Whoever looks next at what MLflow holds must not race with a helper.
            self.close()
            raise

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None


def _write(connection: Connection, runs: Sequence[Missing]) -> int:
    for run in runs:
        run.write(connection)
    return len(runs)


_connect = cache(Connection)


def _write_to(uri: str | None, out: Path, runs: Sequence[Missing]) -> int:
    return _write(_connect(uri, out), runs)


def _start_helper() -> None:
    logging.disable()
    collect_seldom()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
