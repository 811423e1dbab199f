"""Keeping live.json up to date while trials run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpo.store import live
from hpo.workers.executor import Executor

_LIVE_AFTER_SECONDS = 3.0
_EVERY_SECONDS = 2.0


@contextmanager
def published(executor: Executor, folder: Path) -> Iterator[None]:
    """Write the running trials from a thread, since the scheduler's may be busy for long."""
    ended = threading.Event()

    def publish() -> None:
        shown: list[live.LiveTrial] = []
        while not ended.wait(_EVERY_SECONDS):
            trials = [
                job.shown(seen.started, seen.reports, seen.metrics, seen.output)
                for job, seen in executor.glimpses(_LIVE_AFTER_SECONDS)
                if job.shown
            ]
            if trials or shown:
                with suppress(OSError):  # the next trial to be stored reports a full disk
                    live.write(folder, shown := trials)

    (folder / live.LIVE).unlink(missing_ok=True)
    thread = threading.Thread(target=publish, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        (folder / live.LIVE).unlink(missing_ok=True)
