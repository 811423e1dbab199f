"""The process that imports the user's code once, and forks a child for each job.

It is a new interpreter beside the worker, so it has a fixed hash seed and none of Ray's threads.
"""

import faulthandler
import gc
import logging
import mmap
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import cloudpickle

from hpo.errors import HpoError
from hpo.isolation import processes
from hpo.isolation.sandbox import Sandbox
from hpo.payload import Payload
from hpo.usercode import own_mlflow

RESULT, CRASH_LOG = "result", "crash"


def main() -> NoReturn:
    """Answer each job on the connection with its exit status. Its result is left in a file."""
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    signal.signal(signal.SIGTERM, lambda *_: _leave())
    processes.end_with_parent(signal.SIGTERM)
    processes.adopt_orphans()
    sys.path[:], home, payload = connection.recv()
    sandbox: Sandbox = pickle.loads((home / "state").read_bytes())
    os.chdir(sandbox.folder)
    sys.argv = [str(payload.source.file if payload.source else "")]
    with sandbox.guarded(), own_mlflow.redirected(sandbox.folder), suppress(EOFError, OSError):
        try:
            payload = _load(payload)
        except HpoError as error:
            connection.send(error)
        else:
            connection.send(None)
            _serve(connection, payload, sandbox)
    _leave()


def _load(payload: Payload) -> Payload:
    """The payload with its code imported, and with its arrays mapped from the node's one copy."""
    loaded, (pickled, *arrays) = payload.with_code(), map(_mapped, payload.data)
    return replace(loaded, data=cloudpickle.loads(pickled, buffers=arrays))


def _mapped(path: Path) -> bytes | mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if path.stat().st_size else b""


def _serve(connection: Connection, payload: Payload, sandbox: Sandbox) -> None:
    known_modules, can_fork = 0, True
    while True:
        pickled, timeout = connection.recv()
        call = pickle.loads(pickled)
        if len(sys.modules) != known_modules:
            known_modules, can_fork = len(sys.modules), processes.prepare_to_fork()
            gc.freeze()  # a child's collector would copy every page that it looks at
        if not can_fork:  # the job gets this process, and the next job a new one
            _run(call, timeout, payload, sandbox)
            return
        spared = processes.children()
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            try:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                processes.end_with_parent(signal.SIGKILL)
                connection.close()
                _run(call, timeout, payload, sandbox)
            finally:
                os._exit(0)
        status = os.waitpid(pid, 0)[1]
        processes.end_children(spared)
        _import_as_the_child_did(sandbox.home / "imports")
        connection.send(status)


def _run(
    call: Callable[[Payload], object], timeout: float | None, payload: Payload, sandbox: Sandbox
) -> None:
    """Make a call with the output going to the job's log, and leave its result in a file."""
    output = os.open(sandbox.output, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    before, pid = len(sys.modules), os.getpid()
    with (sandbox.home / CRASH_LOG).open("w") as crash_log:
        faulthandler.enable(crash_log, all_threads=False)
        if timeout:
            # A watchdog thread in C, so it also ends code that holds the GIL.
            faulthandler.dump_traceback_later(timeout, exit=True, file=crash_log)
        try:
            result = call(payload)
        except HpoError as error:
            result = error
        faulthandler.cancel_dump_traceback_later()
    if os.getpid() != pid:  # the objective has forked, and its child has returned too
        return
    own_mlflow.export(sandbox.folder)
    gc.collect()  # closes the files that were left open
    logging.shutdown()
    sys.stdout.flush()
    if len(sys.modules) > before and (libraries := _libraries(list(sys.modules)[before:])):
        (sandbox.home / "imports").write_text("\n".join(libraries))
    (sandbox.home / RESULT).write_bytes(pickle.dumps(result))


def _libraries(modules: list[str]) -> list[str]:
    """Those of the modules that are installed, and so are worth importing only once."""
    installed = (sys.base_prefix, sys.prefix, str(Path(__file__).parents[1]))
    if processes.THREADED_LIBRARIES & set(modules):
        return []
    files = {name: getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in modules}
    return [name for name, file in files.items() if str(file).startswith(installed)]


def _import_as_the_child_did(listed: Path) -> None:
    """Import the libraries that a job imported, or each later job would pay for them again."""
    if listed.exists():
        for name in listed.read_text().split():
            with suppress(Exception, SystemExit):
                import_module(name)
        listed.unlink()


def _leave() -> NoReturn:
    processes.end_children()
    os._exit(0)
