"""The folder for a local Ray's logs, sockets and spilled objects."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hpo.errors import HpoError

# A socket's path has at most 103 bytes on macOS, and Ray adds about 70 to its folder's.
_MOST_BYTES = 32
_SHORT_PLACES = ("/tmp", "/var/tmp", "/dev/shm")


@contextmanager
def private() -> Iterator[dict[str, str]]:
    """A new folder that only its owner can enter, as the variables that lead Ray to it.

    Ray opens its own folders to everyone. This one lies in TMPDIR and is deleted, unless
    RAY_TMPDIR names a place for it, where its logs then stay.
    """
    chosen, usual = os.environ.get("RAY_TMPDIR"), tempfile.gettempdir()
    with ExitStack() as stack:
        if chosen:
            os.makedirs(chosen, exist_ok=True)
        folder = os.path.abspath(tempfile.mkdtemp(prefix="hpo-", dir=chosen or usual))
        if not chosen:
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        # A trial's own sockets, such as those of PyTorch's data loaders, need a short path too.
        places = {"RAY_TMPDIR": folder, "TMPDIR": usual}
        yield {name: stack.enter_context(_short_path(place)) for name, place in places.items()}


@contextmanager
def _short_path(folder: str) -> Iterator[str]:
    """A path to the folder that leaves room for sockets in it: its own, or else a link."""
    if len(os.fsencode(folder)) <= _MOST_BYTES:
        yield folder
        return
    place = next((place for place in _SHORT_PLACES if os.access(place, os.W_OK)), None)
    if place is None:
        raise HpoError(f"{folder} is too long for Ray's sockets. Set TMPDIR to a short path")
    with tempfile.TemporaryDirectory(prefix="hpo-", dir=place) as short:
        Path(short, "to").symlink_to(folder)
        yield str(Path(short, "to"))
