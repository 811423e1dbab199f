"""A payload: the code, data and resources that all jobs of one problem or optimizer share."""

import math
import os
import random
import sys
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpo.errors import InputError, at
from hpo.usercode import fingerprint, reads
from hpo.usercode.loading import Source

# What a worker holds: CPUs, GPUs, and the folder of user's code, since two could clash.
WorkerKind = tuple[float, float, Path | None]


@dataclass(frozen=True, eq=False)
class Payload:
    """`Executor.put` turns `data` into a handle, and a worker turns it back before a call."""

    data: Any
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

    @property
    def kind(self) -> WorkerKind:
        file = self.source.file if self.source and self.folder else None
        return self.cpus, self.gpus, file and file.parent

    @property
    def threads(self) -> int:
        return max(1, math.floor(self.cpus))

    @property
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
