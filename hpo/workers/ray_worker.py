"""The long-lived Ray actor that runs calls, one at a time. It writes no results."""

import faulthandler
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from hpo.workers import shipping
from hpo.workers.executor import Payload

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
_PAYLOADS_KEPT = 16


class Worker:
    """`run_id` names the folder for the run's temporary files on each node."""

    def __init__(self, threads: int, has_gpu: bool, run_id: str, home: str | None) -> None:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        threadpool_limits(threads)  # for libraries that are loaded already
        if not has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves every card visible
        if home:
            os.environ["HOME"] = home
        self._scratch = _scratch(run_id)
        self._scratch.mkdir(mode=0o700, exist_ok=True)
        # A crash or a time-out leaves its traceback here, where `read_crash_log` finds it.
        self._crash_log = (self._scratch / f"{os.getpid()}.crash").open("w")
        faulthandler.enable(self._crash_log, all_threads=False)
        self._loaded: dict[str, Payload] = {}  # the one that was used last comes last

    def hello(self) -> tuple[str, str, str]:
        """The worker's node, the path of its crash log, and its version of this package."""
        node = ray.get_runtime_context().get_node_id()
        return node, self._crash_log.name, version("swarm-hpo")

    def run(
        self, payload: Payload | None, call: Callable[[Payload], Any], timeout: float | None
    ) -> Any:
        """Make a call. `payload` is None when it is that of the call before."""
        loaded = self._load(payload) if payload else next(reversed(self._loaded.values()))
        if timeout:
            # A watchdog thread in C, so it also ends code that holds the GIL.
            faulthandler.dump_traceback_later(timeout, exit=True, file=self._crash_log)
        try:
            return call(loaded)
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _load(self, payload: Payload) -> Payload:
        known = self._loaded.pop(payload.key, None)
        loaded = known or shipping.unpack(payload, self._scratch)
        if loaded.folder:
            os.chdir(loaded.folder)
        if not known:
            loaded = replace(loaded.with_code(), data=ray.get(payload.data))
        self._loaded = {**dict(list(self._loaded.items())[-_PAYLOADS_KEPT:]), payload.key: loaded}
        return loaded


def read_crash_log(path: str) -> str:
    """The traceback that a dead worker left on its node. Empty if it was killed from outside."""
    return Path(path).read_text(errors="replace")


def clean_up(run_id: str) -> None:
    shutil.rmtree(_scratch(run_id), ignore_errors=True)


def _scratch(run_id: str) -> Path:
    return Path(tempfile.gettempdir()) / f"hpo-{run_id}"
