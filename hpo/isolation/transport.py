"""Pickling a payload's data for a process that works in a copy of the user's folder."""

import io
import os
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from hpo.payload import Payload


def pack(payload: Payload) -> list[Any]:
    """The data as a pickle, followed by read-only views of its arrays, which are not copied."""
    arrays: list[pickle.PickleBuffer] = []
    file = io.BytesIO()
    # Imported code finds its paths anew on the worker, but a function that goes by value cannot.
    kind = _PathPickler if payload.source is None else cloudpickle.Pickler
    pickler = kind(file, protocol=5, buffer_callback=arrays.append)
    pickler.folder = str(payload.folder)
    pickler.dump(payload.data)
    return [file.getvalue(), *(array.raw().toreadonly() for array in arrays)]


def unpack(parts: Sequence[Any], folder: Path | None) -> Any:
    """The data from what `pack` gave. Paths into the user's folder now lead into `folder`."""
    unpickler = _PathUnpickler(io.BytesIO(parts[0]), buffers=parts[1:])
    unpickler.folder = folder
    return unpickler.load()


class _PathPickler(cloudpickle.Pickler):  # type: ignore[misc]
    folder: str

    def persistent_id(self, thing: Any) -> tuple[bool, bytes, bytes] | None:
        if isinstance(thing, str | Path) and f"{thing}/".startswith(f"{self.folder}/"):
            # As bytes, since the parts of the id are pickled in turn.
            return isinstance(thing, Path), os.fsencode(self.folder), os.fsencode(thing)
        return None


class _PathUnpickler(pickle.Unpickler):
    folder: Path | None

    def persistent_load(self, pid: Any) -> str | Path:
        is_path, origin, path = pid[0], os.fsdecode(pid[1]), os.fsdecode(pid[2])
        moved = f"{self.folder}{path.removeprefix(origin)}"
        if os.path.exists(path) and not os.path.exists(moved):  # it was not sent to this node
            moved = path
        return Path(moved) if is_path else moved
