"""Running jobs one by one in the calling process, where a debugger can reach them."""

import bdb
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from pickle import PickleBuffer
from typing import Any

import cloudpickle
from threadpoolctl import ThreadpoolController

from hpo.errors import HpoError, InputError
from hpo.usercode import loading
from hpo.workers.executor import Executor, Failure, Job, Payload, WorkerKind


class InlineExecutor(Executor):
    """Gives a job what a worker would: freshly imported code, read-only arrays, and its threads."""

    def __init__(self) -> None:
        self.jobs: deque[Job] = deque()
        self._loaded: dict[str, Payload] = {}

    def place(self, choices: Sequence[Payload], label: str) -> Payload:
        for payload in choices:
            if not payload.gpus or payload.gpus <= import_module("torch").cuda.device_count():
                return payload
        raise HpoError(f"{label} needs {payload.gpus:g} GPU, but has fewer here. Lower `gpus`")

    def put(self, payload: Payload, files: Iterable[Path] = ()) -> Payload:
        arrays: list[PickleBuffer] = []
        pickled = cloudpickle.dumps(payload.data, protocol=5, buffer_callback=arrays.append)
        return replace(payload, data=(pickled, [array.raw().toreadonly() for array in arrays]))

    def map(self, payload: Payload, function: Callable[[Any], Any], items: Iterable[Any]) -> Any:
        with chdir(payload.folder or os.curdir), _threads(1):
            return [function(item) for item in items]

    def room(self, kind: WorkerKind) -> int:
        return 1 - len(self.jobs)

    def submit(self, job: Job) -> None:
        self.jobs.append(job)

    def step(self) -> None:
        job = self.jobs.popleft()
        with chdir(job.payload.folder or os.curdir):
            payload, began = self._load(job.payload), time.monotonic()
            try:
                with _threads(payload.threads), _time_limit(job.timeout):
                    result = job.call(payload)
            except TrialTimeout as error:
                result = Failure.of(error)
        job.done(result, time.monotonic() - began)

    @property
    def empty(self) -> bool:
        return not self.jobs

    def _load(self, payload: Payload) -> Payload:
        if not self._loaded:
            # The driver's import was neither seeded nor watched, and may date from an earlier run.
            loading.forget()
        if payload.key not in self._loaded:
            with _threads(payload.threads):
                loaded, (pickled, arrays) = payload.with_code(), payload.data
            data = cloudpickle.loads(pickled, buffers=arrays)
            self._loaded[payload.key] = replace(loaded, data=data)
        return self._loaded[payload.key]


class TrialTimeout(BaseException):
    """Ends a trial that passed its timeout. It is no Exception, which an objective might catch."""


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    if not seconds:
        yield
        return
    if threading.current_thread() is not threading.main_thread():
        raise InputError("with workers=0, a `timeout` needs the main thread")

    def interrupt(*_: object) -> None:
        if not isinstance(getattr(sys.gettrace(), "__self__", None), bdb.Bdb):  # being debugged
            raise TrialTimeout(f"The trial passed its timeout of {seconds:g} s")

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Limit the threads of the loaded libraries, whose number can alter a result's last digits."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(_libraries(len(sys.modules)).limit(limits=count))
        yield


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """The loaded thread pools. Finding them is slow, so it is done again only after an import."""
    return ThreadpoolController()
