"""Writing a file all or nothing, also on a full disk."""

import os
from functools import partial
from pathlib import Path


def write(path: Path, content: str | bytes, durable: bool = False, mode: int = 0o666) -> None:
    """Replace a file in one step. With `durable`, a power cut too leaves the old or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
