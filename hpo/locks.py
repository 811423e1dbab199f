"""A lock on a file in the results, which may lie on a network disk."""

import errno
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, SoftFileLease

# NFS without its lock service, and Lustre or an SMB share that is mounted without locks.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
LEASE_SECONDS = 30.0


def acquire(
    path: Path, timeout: float, outwait_lease: bool = True
) -> AbstractContextManager[object]:
    """Take a lock, to be used in a `with`. Raises TimeoutError if another process keeps it.

    The system frees a lock when its holder dies. On a disk without locks it is a lease that its
    holder renews. If that died on another machine, only waiting for the lease's end tells so.
    """
    try:
        return FileLock(path, fallback_to_soft=False).acquire(timeout=timeout)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    lease = SoftFileLease(path.with_name(f"{path.name}.lease"), lease_duration=LEASE_SECONDS)
    return lease.acquire(timeout=timeout + 1.2 * LEASE_SECONDS if outwait_lease else timeout)
