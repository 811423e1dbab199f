"""The long-lived Ray actor that runs calls, one at a time. It writes no results."""

import faulthandler
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from threadpoolctl import threadpool_limits

from hpo import atomic
from hpo.isolation import processes
from hpo.isolation.runner import ForkingRunner
from hpo.isolation.sandbox import salvage
from hpo.payload import Payload
from hpo.trial_files import Files
from hpo.usercode import fingerprint
from hpo.workers import activity, shipping
from hpo.workers.executor import scratch_folder

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
_PAYLOADS_KEPT = 16


class Worker:
    """`run_id` names the folder for temporary files. `home` is given on the driver's own Ray."""

    def __init__(self, threads: int, has_gpu: bool, run_id: str, home: str | None) -> None:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        threadpool_limits(threads)  # for libraries that are loaded already
        if not has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves every card visible
        if home:
            os.environ["HOME"] = home
        self._scratch, self._local = scratch_folder(run_id), home is not None
        # A crash or a time-out leaves its traceback here, where `after_death` finds it.
        self._crash_log = (self._scratch / f"{os.getpid()}.crash").open("w")
        faulthandler.enable(self._crash_log, all_threads=False)
        self._activity = activity.Activity(self._scratch)
        self._loaded: dict[str, Payload | ForkingRunner] = {}  # the latest to be used comes last

    def hello(self) -> tuple[str, Path, str]:
        """The worker's node, the path of its activity file, and on a cluster its `release`."""
        node = ray.get_runtime_context().get_node_id()
        return node, self._activity.path, "" if self._local else release()

    def run(
        self,
        job: int,
        payload: Payload | None,
        call: Callable[[Payload], Any],
        timeout: float | None,
        folder: str,
        earlier: Files,
    ) -> tuple[Any, Files]:
        """Make a call, and give its result and files. A `payload` of None is the last one."""
        self._activity.begin(job)
        loaded = self._load(payload) if payload else next(reversed(self._loaded.values()))
        if isinstance(loaded, ForkingRunner):
            loaded.sandbox.begin(folder, earlier)
            self._activity.begin(job, loaded.sandbox)
            return loaded.run(call, timeout), loaded.sandbox.collect(by_path=self._local)
        if timeout:
            # A watchdog thread in C, so it also ends code that holds the GIL.
            faulthandler.dump_traceback_later(timeout, exit=True, file=self._crash_log)
        try:
            return call(loaded), {}
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _load(self, payload: Payload) -> Payload | ForkingRunner:
        loaded = self._loaded.pop(payload.key, None) or self._open(payload)
        if isinstance(loaded, Payload) and loaded.folder:
            os.chdir(loaded.folder)
        self._loaded[payload.key] = loaded
        if len(self._loaded) > _PAYLOADS_KEPT:
            oldest = self._loaded.pop(next(iter(self._loaded)))
            if isinstance(oldest, ForkingRunner):
                oldest.close()
                shutil.rmtree(oldest.sandbox.home)
        return loaded

    def _open(self, payload: Payload) -> Payload | ForkingRunner:
        unpacked = replace(shipping.unpack(payload, self._scratch), activity=self._activity.path)
        if payload.folder:
            processes.take_children_along()
        if payload.isolated:
            return ForkingRunner(
                replace(unpacked, data=self._files_of(payload), bundle=None), self._scratch
            )
        if unpacked.folder:
            os.chdir(unpacked.folder)
        sys.argv = sys.argv[:1]  # an objective may parse them
        return replace(unpacked.with_code(), data=ray.get(payload.data))

    def _files_of(self, payload: Payload) -> list[Path]:
        """The pickled data of an isolated payload as files, which the node's workers share."""
        parts = ray.get(payload.data)
        paths = [self._scratch / f"{payload.key}-{n}.data" for n in range(len(parts))]
        with FileLock(self._scratch / f"{payload.key}.lock"):
            for path, part in zip(paths, parts, strict=True):
                if not path.exists():
                    atomic.write(path, part)
        return paths


def release() -> str:
    return f"{version('swarm-hpo')} (source {fingerprint.of_this_package()[:8]})"


def after_death(path: Path, local: bool) -> tuple[int | None, str, list[tuple[str, Files]]]:
    """A dead worker's last job, its traceback and its files. A kill leaves no traceback."""
    seen, crash = activity.glimpse(path), path.with_suffix(".crash").read_text(errors="replace")
    return seen.job if seen else None, crash, salvage(path.parent, f"{path.stem}-*", local)


def clean_up(run_id: str) -> list[tuple[str, Files]]:
    """Delete a run's temporary files on this node, and give what unfinished jobs had written."""
    scratch = scratch_folder(run_id)
    with FileLock(scratch / "clean-up.lock"):  # several nodes may share a machine
        salvaged = salvage(scratch, "*", by_path=False)
        shutil.rmtree(scratch, ignore_errors=True)
    return salvaged
