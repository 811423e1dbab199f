"""What Linux offers to keep a process's descendants from outliving it, and to fork it safely."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36  # options of prctl
_OMP_PAUSE_HARD = 2
# These keep threads of their own from first use on, which a forked child would wait for in vain.
THREADED_LIBRARIES = {"jax", "tensorflow", "polars", "cupy", "grpc", "ray"}
_MARK = "HPO_WORKER"
_libc = ctypes.CDLL(None)


def end_with_parent(how: signal.Signals) -> None:
    _libc.prctl(_SET_PARENT_DEATH_SIGNAL, how)


@cache
def take_children_along() -> None:
    """Have this process's descendants end when it dies, however that happens.

    Call it before `adopt_orphans`, or the process that sees to that becomes a child.
    """
    if os.getpgid(0) != os.getpid():
        os.setpgid(0, 0)
    script, token = Path(__file__).with_name("reaper.py"), os.urandom(8).hex()
    command = [sys.executable, "-I", "-S", str(script), str(os.getpid()), f"{_MARK}={token}"]
    subprocess.run(command, check=False)
    os.environ[_MARK] = token


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent ends, so that none can get away."""
    _libc.prctl(_SET_CHILD_SUBREAPER, 1)


def children() -> set[int]:
    found: set[int] = set()
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError):
            found.update(map(int, Path(f"/proc/self/task/{thread}/children").read_text().split()))
    return found


def end_children(spared: Collection[int] = ()) -> None:
    while left := children().difference(spared):
        for pid in left:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def prepare_to_fork() -> bool:
    """End OpenMP's idle threads. False if a forked child would still lack threads or the GPU."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return False
    if len(os.listdir("/proc/self/task")) == 1:
        return True
    others = [t for t in threading.enumerate() if t is not threading.current_thread()]
    # The thread of a progress bar only redraws it.
    if any(type(t).__name__ != "TMonitor" for t in others) or THREADED_LIBRARIES & set(sys.modules):
        return False
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_HARD)
        elif library.num_threads > 1:
            return False
    return True
