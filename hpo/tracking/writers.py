"""Writing many runs. MLflow's client is bound by one core, so a backlog gets more processes."""

import logging
import multiprocessing
import os
import threading
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Protocol

from hpo.lazy import collect_seldom
from hpo.tracking.connection import Connection

_BACKLOG = 300  # trials, which take longer to write than a process takes to start
_CHUNK = 20
_HELPERS = min((os.cpu_count() or 1) - 1, 3)
_NICENESS = 15  # that of Ray's workers, which helpers must not crowd out
_WAIT_SECONDS = 0.5


class Missing(Protocol):
    """Something that MLflow lacks of one run. Any process can write it."""

    @property
    def study(self) -> str:
        """The key of the study that it belongs to."""

    @property
    def cost(self) -> int:
        """The work of writing it, counted in trials."""

    def write(self, connection: Connection) -> None: ...


class Writers:
    """A queue of what is missing, and the processes that work through it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # On a network disk, several writers would only wait for each other's locks.
        self._helpers = 0 if connection.embedded and not connection.embedded.is_local else _HELPERS
        self._pool: ProcessPoolExecutor | None = None
        self._queue: deque[Missing] = deque()
        self._given: dict[Future[None], list[Missing]] = {}
        self._cost = 0
        self.left: Counter[str] = Counter()
        """By study, how many of its runs are still to be written."""

    def add(self, runs: Sequence[Missing], urgent: bool = False) -> None:
        if urgent:
            self._queue.extendleft(runs)
        else:
            self._queue.extend(runs)
        self._cost += sum(run.cost for run in runs)
        self.left.update(run.study for run in runs)

    def step(self) -> None:
        """Write one run, or wait a moment for the helpers, and keep those busy."""
        if self._pool is None and self._helpers and self._cost > _BACKLOG:
            spawn = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(self._helpers, spawn, _start_helper)
        while self._pool and len(self._queue) > 2 * _CHUNK and len(self._given) < 2 * self._helpers:
            # From the far end, since urgent ones must not wait behind a helper's others.
            chunk = [self._queue.pop() for _ in range(_CHUNK)]
            self._given[self._pool.submit(_write_to, *self._connection.place, chunk)] = chunk
        if self._queue:
            (run := self._queue.popleft()).write(self._connection)
            self._written([run])
        else:
            wait(self._given, _WAIT_SECONDS, FIRST_COMPLETED)
        for future in [future for future in self._given if future.done()]:
            future.result()
            self._written(self._given.pop(future))

    def _written(self, runs: Sequence[Missing]) -> None:
        for run in runs:
            self._cost -= run.cost
            self.left[run.study] -= 1
            if not self.left[run.study]:
                del self.left[run.study]

    def close(self) -> None:
        """Wait for the helpers. Whoever looks next at what MLflow holds must not race with one."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None


@cache
def _connect(uri: str | None, out: Path) -> Connection:
    return Connection(uri, out, prepared=True)


def _write_to(uri: str | None, out: Path, runs: Sequence[Missing]) -> None:
    for run in runs:
        run.write(_connect(uri, out))


def _start_helper() -> None:
    logging.disable()
    collect_seldom()
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, _NICENESS)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
