"""Telling the machine's faults from those of a trial's parameters."""

import errno
import os
import re
import socket
import tempfile
from pathlib import Path

from hpo.errors import HpoError

FULL = (errno.ENOSPC, errno.EDQUOT)
_ROOM = 2**20  # bytes, below which a disk counts as full
# The system's words, which most programs pass on, and those of libraries that have their own.
_SIGNS = re.compile(
    "|".join(
        [
            *map(os.strerror, (*FULL, errno.EIO, errno.ESTALE)),
            "database or disk is full",
            "PytorchStreamWriter failed writing file",
            r"\d+ requested and \d+ written",
            "Not enough free space",
        ]
    )
)


class MachineFault(HpoError):
    """A job failed for a reason that is not its own, so its failure must not be stored."""

    @classmethod
    def of(cls, cause: str) -> "MachineFault":
        return cls(
            f"a disk of {socket.gethostname()} is full or failing: {cause}. The trials that met "
            "this are not counted. Make room, or mend the disk, and run the same command"
        )


def check(failure: str, *folders: Path) -> None:
    """Raise if a disk is to blame for a failure with this text, in a job that used `folders`."""
    if sign := _SIGNS.search(failure):
        line = next(line for line in failure.splitlines() if sign[0] in line)
        raise MachineFault.of(line.strip()[:300])
    # Much compiled code reports a failed write in words of its own.
    for folder in folders:
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                os.posix_fallocate(file.fileno(), 0, _ROOM)
        except OSError as error:
            if error.errno in FULL:
                raise MachineFault.of(f"{error.strerror} in {folder}") from None
