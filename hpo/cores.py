"""How many cores this process may use. A batch system or a container allows fewer than exist."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable(
    membership: Path = Path("/proc/self/cgroup"), hierarchy: Path = Path("/sys/fs/cgroup")
) -> int:
    """The cores of the process's affinity, or the whole cores of a lower quota. At least one."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return max(1, math.floor(min([cores, *map(_quota, _groups(membership, hierarchy))])))


def _groups(membership: Path, hierarchy: Path) -> Iterator[Path]:
    """The process's control groups and those above them, whose quotas bind it too.

    Ray and joblib read only the top one, and so miss the quota of a systemd unit or a batch job.
    """
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):  # version 2 names none
            top, group = hierarchy / ("cpu" if controllers else ""), Path(name.lstrip("/"))
            yield from (top / each for each in (group, *group.parents))


def _quota(group: Path) -> float:
    """The cores' worth of time that a group may use."""
    try:
        if (group / "cpu.max").exists():
            quota, period = (group / "cpu.max").read_text().split()
        else:
            quota, period = ((group / f"cpu.cfs_{n}_us").read_text() for n in ("quota", "period"))
    except OSError:
        return math.inf
    return math.inf if quota.strip() in ("max", "-1") else int(quota) / int(period)
