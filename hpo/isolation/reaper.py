"""A script that ends what a worker has started as soon as that worker has died.

Ray takes a worker for alive while a forked child holds its sockets open. And when Ray ends a
worker, it kills only the direct children, so this process detaches itself.
"""

import os
import select
import signal
import sys
from contextlib import suppress


def _reap(worker: int, mark: bytes) -> None:
    ended = os.pidfd_open(worker)
    if os.fork():
        return
    os.setsid()
    select.select([ended], [], [])
    with suppress(ProcessLookupError):
        os.killpg(worker, signal.SIGKILL)
    # A program in a process group of its own still has the worker's environment.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as environment:
            if mark in environment.read().split(b"\0"):
                os.kill(int(pid), signal.SIGKILL)


if __name__ == "__main__":
    _reap(int(sys.argv[1]), sys.argv[2].encode())
