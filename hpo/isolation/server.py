"""The process that imports the user's code once, and forks a child for each job.

It is a new interpreter beside the worker, so it has a fixed hash seed and none of Ray's threads.
"""

import atexit
import faulthandler
import gc
import io
import logging
import mmap
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from hpo.errors import HpoError
from hpo.isolation import processes, transport
from hpo.isolation.sandbox import Sandbox
from hpo.payload import Payload
from hpo.usercode import live_code, own_mlflow

RESULT, CRASH_LOG = "result", "crash"


def main() -> NoReturn:
    """Answer each job on the connection when it has ended. Its result is left in a file."""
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
    loaded = payload.with_code()
    workload, _ = data = transport.unpack([_mapped(path) for path in payload.data], payload.folder)
    live_code.publish(getattr(workload, "function", None))
    return replace(loaded, data=data)


def _mapped(path: Path) -> bytes | mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if path.stat().st_size else b""


def _serve(connection: Connection, payload: Payload, sandbox: Sandbox) -> None:
    known_modules, can_fork = 0, True
    opened, offsets, mlflow_run = _open_files(), _offsets(), own_mlflow.active_run()
    while True:
        pickled, timeout = connection.recv()
        job = partial(_run, partial(pickle.loads(pickled), payload), timeout, sandbox, opened)
        if len(sys.modules) != known_modules:
            known_modules, can_fork = len(sys.modules), processes.prepare_to_fork()
            gc.freeze()  # a child's collector would copy every page that it looks at
        if not can_fork:  # the job gets this process, and the next job a new one
            job()
            return
        spared = processes.children()
        if (pid := os.fork()) == 0:
            try:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                processes.end_with_parent(signal.SIGKILL)
                connection.close()
                atexit._clear()  # noqa: SLF001  # what the import registered must outlast the job
                own_mlflow.resume(mlflow_run)
                job()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        processes.end_children(spared)
        for descriptor, offset in offsets.items():  # a child moves them for its parent too
            with suppress(OSError):
                os.lseek(descriptor, offset, os.SEEK_SET)
        _import_as_the_child_did(sandbox.home / "imports")
        connection.send(None)


def _run(
    call: Callable[[], object], timeout: float | None, sandbox: Sandbox, opened: list[io.IOBase]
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
            result = call()
        except HpoError as error:
            result = error
        if os.getpid() != pid:  # the objective has forked, and its child has returned too
            return
        own_mlflow.export(sandbox.folder)
        _finish_as_a_script_would(opened)
        faulthandler.cancel_dump_traceback_later()
    if len(sys.modules) > before and (libraries := _libraries(list(sys.modules)[before:])):
        (sandbox.home / "imports").write_text("\n".join(libraries))
    (sandbox.home / RESULT).write_bytes(pickle.dumps(result))


def _finish_as_a_script_would(opened: list[io.IOBase]) -> None:
    """Wait for threads, run exit handlers and flush files. A real exit would take far longer."""
    # Python's multiprocessing ends its own forked children with the same two private calls.
    threading._shutdown()  # type: ignore[attr-defined]  # noqa: SLF001
    atexit._run_exitfuncs()  # noqa: SLF001
    logging.shutdown()
    for file in (*opened, *_open_files()):
        with suppress(OSError, ValueError):
            file.flush()


def _open_files() -> list[io.IOBase]:
    """The files with a buffer for writing, among the objects that are not frozen."""
    kinds = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
    return [thing for thing in gc.get_objects() if type(thing) in kinds]


def _offsets() -> dict[int, int]:
    """The position in each file that this process has open, beside the standard streams."""
    found = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if descriptor > 2:
                found[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return found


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
