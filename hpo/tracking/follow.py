"""The process beside a run. It reads commands from the driver, and answers in JSON lines."""

import json
import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from hpo.store import urls
from hpo.store.folder import Store
from hpo.tracking import sync
from hpo.tracking.connection import Connection, is_busy
from hpo.tracking.copier import Copier

_POLL_SECONDS = 0.3
_RETRY_SECONDS = 2.0
_STOP_SECONDS = 1.0


class _Follower:
    def __init__(self, folder: Path) -> None:
        storage, self._tracking_uri = json.loads(sys.stdin.readline())
        self.store = Store(folder, storage)
        self._copier: Copier | None = None
        self._failing = False
        # The run has ended, and the driver either waits for MLflow or has gone.
        self._ended, self._orphaned = threading.Event(), threading.Event()
        self._channel = os.fdopen(os.dup(sys.stdout.fileno()), "w")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        threading.Thread(target=self._listen, daemon=True).start()

    def follow(self) -> None:
        while not self._ended.is_set():
            try:
                self._catch_up()
            except Exception as error:
                self._failed(error)
            self._ended.wait(_RETRY_SECONDS if self._failing else _POLL_SECONDS)
        try:
            if not self._orphaned.is_set():
                self._finish()
            elif self._copier:
                self._stop(self._copier)
        except Exception as error:
            self._failed(error)

    def _catch_up(self) -> None:
        self._copier = self._copier or Copier(self._connect(), self.store, self._say)
        for _ in self._copier.catch_up(running=True):
            if self._ended.is_set():
                return
        if self._failing:
            self._say("MLflow answers again, and has caught up.")
        self._failing = False

    def _finish(self) -> None:
        threading.Thread(target=self._end_if_orphaned, daemon=True).start()
        connection = self._copier.connection if self._copier else self._connect()
        self._send(url=sync.finish(connection, self.store, self._say, False, self._copier))

    def _stop(self, copier: Copier) -> None:
        """Write what can be written in a moment. The next run may be waiting for the lock."""
        copier.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for _ in copier.catch_up(running=False):
            if time.monotonic() > deadline:
                return

    def _end_if_orphaned(self) -> None:
        self._orphaned.wait()
        os._exit(0)

    def _connect(self) -> Connection:
        return Connection(self._tracking_uri, self.store.folder.parent, self._say)

    def _failed(self, error: Exception) -> None:
        if self._copier:
            self._copier.close()
        self._copier = None
        if not (self._failing or is_busy(error)):
            cause = urls.explain(error, self._tracking_uri, self.store.storage_url)
            self._say(f"MLflow cannot be updated; the search goes on. {cause}")
            self._failing = True

    def _listen(self) -> None:
        for _ in sys.stdin:
            self._ended.set()
        self._orphaned.set()
        self._ended.set()

    def _say(self, text: str) -> None:
        self._send(say=text)

    def _send(self, **message: str) -> None:
        with suppress(OSError):
            print(json.dumps(message), file=self._channel, flush=True)


def main() -> None:
    logging.disable()  # libraries log the URLs that they fail to reach
    follower = _Follower(Path(sys.argv[1]))
    with sync.one_writer(follower.store):
        follower.follow()
    os._exit(0)
