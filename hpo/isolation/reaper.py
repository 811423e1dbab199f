"""A script that ends a process group as soon as the group's leader has died.

Ray takes a worker for alive while a forked child holds its sockets open.
"""

import os
import select
import signal
import sys

if __name__ == "__main__":
    try:
        select.select([os.pidfd_open(int(sys.argv[1]))], [], [])
    finally:
        os.killpg(0, signal.SIGKILL)
