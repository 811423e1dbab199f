"""Telling this machine's own disks from those that it shares with others."""

import re
from pathlib import Path

MOUNTS = Path("/proc/self/mounts")
# Network file systems have many names, so it is the local ones that are listed.
_LOCAL = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


def is_local(folder: Path) -> bool:
    """Whether the folder is known to lie on a disk of this machine."""
    try:
        lines = MOUNTS.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return False
    kinds = {}
    for line in lines:
        _, place, kind = line.split(" ")[:3]
        kinds[Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), place))] = kind
    folder = folder.resolve()
    mount = next((place for place in (folder, *folder.parents) if place in kinds), None)
    return mount is not None and kinds[mount] in _LOCAL
