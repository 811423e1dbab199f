"""Running one payload's jobs apart from each other: in a forked child, or in this process."""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TextIO

import cloudpickle

from hpo import faults
from hpo.errors import HpoError
from hpo.isolation import processes
from hpo.isolation.sandbox import Sandbox
from hpo.isolation.server import CRASH_LOG, RESULT
from hpo.isolation.snapshot import Snapshot
from hpo.payload import MAX_KILLS, Failure, Payload
from hpo.usercode import own_mlflow
from hpo.usercode.loading import original

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # fixes the order of sets
    "PYTHONUNBUFFERED": "1",  # a crash loses no output
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # else `cuda.is_available()` spoils CUDA for a fork
}
_MAIN = "from hpo.isolation.server import main; main()"
_servers: set[int] = set()  # of this process, which has one for each payload


def new_sandbox(payload: Payload, scratch: Path) -> Sandbox:
    assert payload.folder is not None
    shared = [payload.folder / name for name in payload.shared]
    snapshot = Snapshot.once(payload.folder, scratch / f"snapshot-{payload.key}", shared)
    return Sandbox(snapshot, scratch / f"sandbox-{os.getpid()}-{payload.key}")


class ForkingRunner:
    """Gives each job a child of a server process. `payload.data` names the files with its data."""

    def __init__(self, payload: Payload, scratch: Path) -> None:
        self.sandbox = sandbox = new_sandbox(payload, scratch)
        self._payload = payload.moved(sandbox.inside)
        self._connection: Connection | None = None
        processes.adopt_orphans()
        self._start()
        sandbox.settle()

    def run(self, call: Callable[[Payload], Any], timeout: float | None) -> Any:
        """What the call returns, or a `Failure`. If it is killed, it runs again among its files."""
        result, crash_log = self.sandbox.home / RESULT, self.sandbox.home / CRASH_LOG
        for attempt in range(MAX_KILLS):
            if attempt:
                self.sandbox.restart()
            result.unlink(missing_ok=True)
            crash_log.write_text("")
            connection = self._connection or self._start()
            try:
                connection.send((cloudpickle.dumps(call), timeout))
                self._receive(connection)
            except (EOFError, OSError):
                self.close()
            with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):
                if isinstance(returned := pickle.loads(result.read_bytes()), HpoError):
                    raise returned
                return returned
            faults.check("", self.sandbox.home)
            if text := crash_log.read_text(errors="replace"):
                return Failure.of_crash(original(text), timeout)
        return Failure.of_kills(MAX_KILLS)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._server.wait()
            os.close(self._server_ended)
            self._connection = None
            _servers.discard(self._server.pid)
            processes.end_children(spared=_servers)  # those of a server that was killed

    def _receive(self, connection: Connection) -> Any:
        """The server's next message. What it forked may keep the connection open after its end."""
        if connection not in wait([connection, self._server_ended]):
            raise EOFError
        return connection.recv()

    def _start(self) -> Connection:
        ours, theirs = Pipe()
        self._connection = ours
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                env=_ENVIRONMENT | dict(os.environ),
                pass_fds=[theirs.fileno()],
            )
        self._server_ended = os.pidfd_open(self._server.pid)
        _servers.add(self._server.pid)
        ours.send((sys.path, self.sandbox.home, self._payload))
        try:
            error = self._receive(ours)
        except (EOFError, OSError):
            if self._server.wait() == -signal.SIGKILL:  # from outside, as the worker might be
                os.kill(os.getpid(), signal.SIGKILL)
            error = HpoError(f"importing the code on a worker crashed ({self._server.returncode})")
        if error:
            raise error
        return ours


@contextmanager
def in_this_process(sandbox: Sandbox) -> Iterator[None]:
    """Run a job in the sandbox, and undo as much of its effect on this process as is possible."""
    environment, arguments, spared = dict(os.environ), sys.argv, processes.children()
    with ExitStack() as stack:
        stack.callback(gc.unfreeze)
        stack.callback(gc.collect)
        gc.freeze()  # so that only the job's own garbage is searched
        stack.callback(processes.end_children, spared)
        stack.callback(setattr, sys, "argv", arguments)
        sys.argv = arguments[:1]
        stack.callback(_restore_environment, environment)
        stack.enter_context(chdir(sandbox.folder))
        log = stack.enter_context(sandbox.output.open("a", buffering=1, errors="backslashreplace"))
        stack.enter_context(redirect_stdout(_Tee(sys.stdout, log)))
        stack.enter_context(redirect_stderr(_Tee(sys.stderr, log)))
        stack.enter_context(own_mlflow.redirected(sandbox.folder))
        stack.callback(own_mlflow.export, sandbox.folder)
        stack.enter_context(sandbox.guarded())
        yield


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before.items() - os.environ.items())


class _Tee:
    """A stream that also writes to a log, for as long as that is open."""

    def __init__(self, stream: TextIO, log: TextIO) -> None:
        self._stream, self._log = stream, log

    def write(self, text: str) -> int:
        if not self._log.closed:
            self._log.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
