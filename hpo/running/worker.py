"""The long-lived Ray actor that runs calls, one at a time. It writes no results."""

import faulthandler
import math
import os
import random
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from hpo.errors import at
from hpo.loading import Source
from hpo.running.cluster import Shape
from hpo.running.reads import Watch
from hpo.running.shipping import Kit

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
_KITS_KEPT = 16


@dataclass
class Bench:
    """An opened kit, as a call sees it."""

    payload: Any
    source: Source | None
    loaded: Any
    """The function or class that `source` names."""
    folder: Path | None
    cpus: int
    device: str
    key: str
    watch: Watch


Call = Callable[[Bench], Any]


class Worker:
    def __init__(self, shape: Shape, run: str, home: str | None) -> None:
        self.cpus, self.device = max(1, math.floor(shape.cpus)), "cuda" if shape.gpus else "cpu"
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(self.cpus)))
        threadpool_limits(self.cpus)  # for libraries that are loaded already
        if not shape.gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves every card visible
        if home:
            os.environ["HOME"] = home
        self.scratch = _scratch(run)
        self.scratch.mkdir(mode=0o700, exist_ok=True)
        # A crash or a time-out leaves its traceback here, where `last_words` finds it.
        self.crash_log = (self.scratch / f"{os.getpid()}.crash").open("w")
        faulthandler.enable(self.crash_log, all_threads=False)
        self.benches: dict[str, Bench] = {}
        self.bench: Bench | None = None
        self.watch = Watch()

    def hello(self) -> tuple[str, str, str]:
        node = ray.get_runtime_context().get_node_id()
        return node, self.crash_log.name, version("swarm-hpo")

    def run(self, kit: Kit | None, call: Call, timeout: float | None) -> Any:
        """`kit` is None when it is the last call's."""
        if kit:
            self.bench = self.open(kit)
        assert self.bench is not None
        if timeout:
            # A watchdog thread in C, so it also ends code that holds the GIL.
            faulthandler.dump_traceback_later(timeout, exit=True, file=self.crash_log)
        try:
            return call(self.bench)
        finally:
            faulthandler.cancel_dump_traceback_later()

    def open(self, kit: Kit) -> Bench:
        if bench := self.benches.pop(kit.key, None):
            if bench.folder:
                os.chdir(bench.folder)
                self.watch.follow(bench.source.roots if bench.source else [])
        else:
            with at("on a worker"):
                source, folder = kit.open(self.scratch)
                self.watch.follow(source.roots if source and folder else [])
                seed_globals(0, -2)  # a split made on import must be the same on every worker
                loaded = source and source.load()
            payload = ray.get(kit.payload)
            bench = Bench(
                payload, source, loaded, folder, self.cpus, self.device, kit.key, self.watch
            )
        self.benches = {**dict(list(self.benches.items())[-_KITS_KEPT:]), kit.key: bench}
        return bench


def seed_globals(seed: int, number: int) -> None:
    """Otherwise a trial's random numbers would depend on what its worker ran before."""
    mixed = zlib.crc32(f"{seed}/{number}".encode())
    random.seed(mixed)
    np.random.seed(mixed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(mixed)


def last_words(crash_log: str) -> str:
    """Runs on a dead worker's node. Empty if it was killed from outside."""
    return Path(crash_log).read_text(errors="replace")


def clean_up(run: str) -> None:
    shutil.rmtree(_scratch(run), ignore_errors=True)


def _scratch(run: str) -> Path:
    return Path(tempfile.gettempdir()) / f"hpo-{run}"
