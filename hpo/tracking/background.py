"""The driver's side of the process that copies results to MLflow, whose faults stall nothing."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from hpo.store.folder import Store
from hpo.store.urls import NOWHERE

# Longer than any time-out of MLflow's client, so it only ends a process that hangs.
_SILENCE_SECONDS = 90.0
_STOP_SECONDS = 3.0
_MAIN = "import hpo.lazy; hpo.lazy.collect_seldom(); import hpo.tracking.follow as m; m.main()"


class BackgroundSync:
    """Starts, and later ends, the process in which `hpo.tracking.follow` runs."""

    def __init__(self, store: Store, tracking_uri: str | None, say: Callable[[str], None]) -> None:
        self._store, self._tracking_uri, self._say = store, tracking_uri, say
        self._process: subprocess.Popen[str] | None = None
        self._messages: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()

    def start(self) -> None:
        if self._process or self._tracking_uri == NOWHERE:
            return
        with (self._store.folder / "mlflow.log").open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, str(self._store.folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                process_group=0,  # Ctrl-C is the driver's to handle
            )
        # URLs may hold passwords, and other users can read a command line.
        self._send(json.dumps([self._store.storage_url, self._tracking_uri]))
        threading.Thread(target=self._listen, args=[self._process], daemon=True).start()

    def finish(self) -> str | None:
        """Wait until all is copied. Returns the page of studies, or None if MLflow is behind."""
        if not self._process:
            return None
        self._send("finish")
        with suppress(queue.Empty):
            while "ended" not in (message := self._messages.get(timeout=_SILENCE_SECONDS)):
                if "url" in message:
                    return message["url"]
        self._say(f"MLflow is behind, and nothing is lost. Catch up: hpo sync {self._store.folder}")
        return None

    def close(self) -> None:
        """The end of its input tells the process to stop, as it does when the driver is killed."""
        if self._process and self._process.stdin:
            with suppress(OSError):
                self._process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _send(self, line: str) -> None:
        assert self._process is not None
        with suppress(OSError):
            print(line, file=self._process.stdin, flush=True)

    def _listen(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout is not None
        with process.stdout:
            for message in map(json.loads, process.stdout):
                if "say" in message:
                    self._say(message["say"])
                self._messages.put(message)
        self._messages.put({"ended": ""})
