"""An executor, which runs the scheduler's jobs, and the payloads that those jobs share."""

import math
import os
import random
import sys
import traceback
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hpo.errors import InputError, at
from hpo.usercode import fingerprint, reads
from hpo.usercode.loading import Source

# What a worker holds: CPUs, GPUs, and the folder of user's code, since two could clash.
WorkerKind = tuple[float, float, str]


@dataclass(frozen=True, eq=False)
class Payload:
    """The code, data and resources that all jobs of one problem or optimizer share."""

    data: Any  # a handle, from `Executor.put` until a worker loads it
    source: Source | None
    code: dict[str, str]
    """The hashes of the source's files when the run began."""
    cpus: float = 1
    gpus: float = 0
    folder: Path | None = None
    """The working directory, if the code is the user's."""
    key: str = field(default_factory=lambda: os.urandom(8).hex())
    bundle: Any = None
    """The user's files, for a worker that does not share the driver's disk."""
    imported: Any = None
    """On a worker, the function or class that `source` names."""

    @cached_property
    def kind(self) -> WorkerKind:
        return self.cpus, self.gpus, str(self.watched[0]) if self.watched else ""

    @property
    def threads(self) -> int:
        return max(1, math.floor(self.cpus))

    @cached_property
    def watched(self) -> list[Path]:
        """The folders in which the files that a trial opens count as its data."""
        return self.source.roots if self.source and self.folder else []

    def with_code(self) -> "Payload":
        """Import the user's code on a worker. Only then can `data` be unpickled."""
        if not self.source:
            return self
        with at("on a worker"):
            if self.source.file and fingerprint.of_code(self.source) != self.code:
                raise InputError(f"the code of {self.source} was edited during the run")
            seed_globals(0, -2)  # a split made on import must be the same on every worker
            with reads.WATCH.following(self.watched):
                return replace(self, imported=self.source.load())


def seed_globals(seed: int, number: int) -> None:
    """Seed the global generators, so that a trial does not depend on what ran before it."""
    mixed = zlib.crc32(f"{seed}/{number}".encode())
    random.seed(mixed)
    np.random.seed(mixed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(mixed)


@dataclass
class Job:
    """One call on a worker: a trial, a final fit or a whole benchmark study."""

    payload: Payload
    call: Callable[[Payload], Any]
    done: Callable[[Any, float], None]
    """Gets what the call returned, or a `Failure`, and the seconds that it held a worker."""
    timeout: float | None = None
    kills: int = 0
    lost_nodes: int = 0


@dataclass
class Failure:
    """The result of a job that raised, crashed or timed out."""

    text: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """An error's traceback, without the frames of the code that made the call."""
        summary = traceback.TracebackException.from_exception(error)
        ours = tuple(str(Path(__file__).parents[1] / n) for n in ("running", "workers", "usercode"))
        summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
        return cls("".join(summary.format()).strip())


class Executor(ABC):
    """Runs jobs. Their `done` functions are called from `step`, on the scheduler's thread."""

    @abstractmethod
    def place(self, choices: Sequence[Payload], label: str) -> Payload:
        """The first payload for which a worker can start, or an error that names `label`."""

    @abstractmethod
    def put(self, payload: Payload, files: Iterable[Path] = ()) -> Payload:
        """Make a payload's data, its code and these `files` available to the workers."""

    @abstractmethod
    def map(self, payload: Payload, function: Callable[[Any], Any], items: Iterable[Any]) -> Any:
        """The list of a function's results for all items, computed with the payload's code."""

    @abstractmethod
    def room(self, kind: WorkerKind) -> int:
        """How many more jobs for such workers are worth submitting now."""

    @abstractmethod
    def submit(self, job: Job) -> None: ...

    @abstractmethod
    def step(self) -> None:
        """Wait briefly for a job to end, and hand on its result."""

    def busy(self) -> int:
        """The number of jobs that are running."""
        return 1

    @property
    @abstractmethod
    def empty(self) -> bool:
        """Whether every submitted job is done."""

    def release(self, kind: WorkerKind) -> None:  # noqa: B027
        """Give back the resources of such workers that have nothing to do."""
