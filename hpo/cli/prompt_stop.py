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
_HANDLED = b"\0"


@contextmanager
def prompt_stop(farewell: str) -> Iterator[None]:
    """If Python has not acted on a signal within the grace, print `farewell` and exit."""
    command = [sys.executable, "-I", "-S", __file__, farewell]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, process_group=0) as watcher:
        assert watcher.stdin is not None
        signals = watcher.stdin.fileno()

        def interrupt(*_: object) -> None:
            os.write(signals, _HANDLED)
            raise KeyboardInterrupt

        def exit_when_told() -> None:
            if watcher.stdout and watcher.stdout.read(1):
                os._exit(130)

        with ExitStack() as stack:
            stack.callback(watcher.kill)
            os.set_blocking(signals, False)
            # The interpreter's own handler writes each signal's number there at once.
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(signals))
            for stop in _STOPS:
                if signal.getsignal(stop) is signal.default_int_handler:
                    stack.callback(signal.signal, stop, signal.signal(stop, interrupt))
            threading.Thread(target=exit_when_told, daemon=True).start()
            yield


def _watch(farewell: str) -> None:
    command, deadline = os.getppid(), None
    while select.select([0], [], [], deadline and max(deadline - time.monotonic(), 0))[0]:
        if not (received := os.read(0, 1)):
            return
        if received == _HANDLED:
            deadline = None
        elif received[0] in _STOPS:
            deadline = deadline or time.monotonic() + _GRACE_SECONDS
    print(farewell, file=sys.stderr, flush=True)
    os.write(1, b"!")
    time.sleep(1)
    if os.getppid() == command:  # the code holds the GIL, so not even a thread can run
        os.kill(command, signal.SIGKILL)


if __name__ == "__main__":
    _watch(sys.argv[1])
