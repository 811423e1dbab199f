"""Everything private to Ray that this package relies on. Each has a test of its own.

Because of these, pyproject.toml allows only the minor version of Ray that is tested.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ray._private import ray_constants, services


@contextmanager
def node_address_on_loopback() -> Iterator[None]:
    """What RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 does. Ray reads that only when it is imported."""
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


def show_autoscaler_events(shown: int) -> None:
    """What RAY_SCHEDULER_EVENTS sets. Ray reads that only when it is imported."""
    ray_constants.AUTOSCALER_EVENTS = shown


def machine_is_a_node() -> bool:
    """Whether a node of any Ray cluster runs on this machine."""
    return bool(services.find_node_ids())
