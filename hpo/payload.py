"""What a job gets on a worker, and what it gives back if it fails."""

import math
import os
import random
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hpo import held_back, passwords
from hpo.errors import InputError, at
from hpo.usercode import fingerprint, reads
from hpo.usercode.import_hook import on_import
from hpo.usercode.loading import Source, original

MAX_KILLS = 4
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
    isolated: bool = False
    """Whether each job gets a folder and a process of its own."""
    shared: tuple[str, ...] = ()
    """The paths in `folder` that isolated jobs still write in common."""
    key: str = field(default_factory=lambda: os.urandom(8).hex())
    scripts: tuple[Path, ...] = ()
    """The files with the code of a command, or of a function that goes by value."""
    held_back: Mapping[str, str] = field(default_factory=dict)
    """Why each of the user's paths that is not in the bundle stayed at home."""
    bundle: Any = None
    """The user's files, for a worker that does not share the driver's disk."""
    activity: Path | None = None
    """On a worker, the file from which the driver learns what a running trial has reported."""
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
        """The folders from which the user's code imports."""
        if not self.folder:
            return []
        return self.source.roots if self.source and self.source.file else [self.folder]

    def moved(self, place: Callable[[Path], Path]) -> "Payload":
        """The payload for a copy of the user's files, where `place` gives each one's new path."""
        source = self.source
        if source and source.file:
            source = replace(source, file=place(source.file), base=place(source.base))
        return replace(self, source=source, folder=self.folder and place(self.folder))

    def with_code(self) -> "Payload":
        """Import the user's code on a worker. Only then can `data` be unpickled."""
        if not self.source:
            # A function that comes by value may need the modules beside its script.
            sys.path[:0] = [str(folder) for folder in self.watched if str(folder) not in sys.path]
            return self
        with at("on a worker"):
            if self.source.file and fingerprint.of_code(self.source) != self.code:
                raise InputError(f"the code of {self.source} was edited during the run")
            # A split that is made on import must be the same on every worker.
            with seeded(0, -2), reads.WATCH.following(self.folder):
                try:
                    return replace(self, imported=self.source.load())
                except InputError as error:
                    raise InputError(held_back.explain(str(error), self.held_back)) from None


@contextmanager
def seeded(seed: int, number: int) -> Iterator[None]:
    """Seed the global generators, and PyTorch's also if it is imported only inside."""
    mixed = zlib.crc32(f"{seed}/{number}".encode())
    random.seed(mixed)
    np.random.seed(mixed)  # noqa: NPY002
    with on_import("torch", lambda torch: torch.manual_seed(mixed)):
        yield


@dataclass
class Failure:
    """The result of a job that raised, crashed or timed out."""

    text: str

    def __post_init__(self) -> None:
        self.text = passwords.blank(self.text)

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """An error's traceback, without the frames of the code that made the call."""
        summary = traceback.TracebackException.from_exception(error)
        ours = tuple(str(Path(__file__).parent / n) for n in ("running", "workers", "usercode"))
        summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
        return cls(original("".join(summary.format()).strip()))

    @classmethod
    def of_crash(cls, log: str, timeout: float | None) -> "Failure":
        """The failure of a process that left this traceback as it crashed or timed out."""
        if log.startswith("Timeout"):
            return cls(f"The trial passed its timeout of {timeout:g} s\n{log}")
        return cls(f"The trial crashed. {log}")

    @classmethod
    def of_kills(cls, tries: int) -> "Failure":
        return cls(
            f"The trial's process was lost in each of {tries} tries. Did it run out of memory?"
        )
