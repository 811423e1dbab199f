"""A file in which a worker notes the job that it is running, and what that has reported.

Another process can read it whatever the job does, also after the worker has died.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hpo.isolation.sandbox import Sandbox
from hpo.usercode import own_mlflow
from hpo.usercode.loading import original

_OUTPUT_BYTES = 64 * 2**10
Curve = list[tuple[int, float]]


class Glimpse(NamedTuple):
    """What a running job has shown so far."""

    job: int
    started: float
    reports: Curve
    metrics: dict[str, Curve]
    output: str


class Activity:
    """The worker's side of the file."""

    def __init__(self, scratch: Path) -> None:
        self.path = scratch / f"{os.getpid()}.activity"
        self._file = self.path.open("ab", buffering=0)

    def begin(self, job: int, sandbox: Sandbox | None = None) -> None:
        places = [str(sandbox.output), str(sandbox.folder)] if sandbox else []
        self._file.truncate(0)
        self._file.write(f"{json.dumps([job, time.time(), *places])}\n".encode())

    def close(self) -> None:
        self._file.close()


def add_report(path: Path | None, step: int, value: float) -> None:
    if path:
        with suppress(OSError), path.open("a") as file:
            print(json.dumps([step, value]), file=file)


def glimpse(path: Path) -> Glimpse | None:
    """The job that a worker began last. None before its first, or just as it begins another."""
    try:
        head, *reports = map(json.loads, path.read_text().split("\n")[:-1])
        job, started, *places = head
        output = _tail(Path(places[0])) if places else ""
        metrics = own_mlflow.curves(Path(places[1])) if places else {}
    except (OSError, ValueError):
        return None
    return Glimpse(job, started, reports, metrics, output)


def glimpses(paths: list[Path]) -> list[Glimpse]:
    return list(filter(None, map(glimpse, paths)))


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _OUTPUT_BYTES, 0))
        return original(file.read().decode(errors="replace"))
