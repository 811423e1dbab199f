"""Ending a command soon after Ctrl-C or SIGTERM, also while compiled code keeps Python waiting.

Run as a script, this is the process that watches the clock. Stored results survive any end.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_GRACE_SECONDS = 3.0
_STOPS = (signal.SIGINT, signal.SIGTERM)
_PING, _PONG = signal.SIGURG, b"\0"  # a signal that does nothing by default, and its answer


@contextmanager
def prompt_stop(farewell: str) -> Iterator[None]:
    """If Python runs no signal handler within the grace after a stop, print `farewell` and exit."""
    command = [sys.executable, "-I", "-S", __file__, farewell]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, process_group=0) as watcher:
        assert watcher.stdin is not None
        signals = watcher.stdin.fileno()

        def answer(*_: object) -> None:
            os.write(signals, _PONG)

        def exit_when_told() -> None:
            if watcher.stdout and watcher.stdout.read(1):
                os._exit(130)

        with ExitStack() as stack:
            thread = threading.Thread(target=exit_when_told, daemon=True)
            thread.start()
            stack.callback(thread.join)  # before its pipe is closed
            stack.callback(watcher.kill)
            os.set_blocking(signals, False)
            # The interpreter's own handler writes each signal's number there at once.
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(signals))
            os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
            stack.callback(signal.signal, _PING, signal.signal(_PING, answer))
            yield


def _watch(farewell: str) -> None:
    command, deadline = os.getppid(), None
    while select.select([0], [], [], deadline and max(deadline - time.monotonic(), 0))[0]:
        if not (received := os.read(0, 1)):
            return
        if received == _PONG:
            deadline = None
        elif received[0] in _STOPS:
            deadline = deadline or time.monotonic() + _GRACE_SECONDS
            os.kill(command, _PING)
    print(farewell, file=sys.stderr, flush=True)
    os.write(1, b"!")
    time.sleep(1)
    if os.getppid() == command:  # the code holds the GIL, so not even a thread can run
        os.kill(command, signal.SIGKILL)


if __name__ == "__main__":
    _watch(sys.argv[1])
