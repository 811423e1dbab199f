"""Connecting to a Ray cluster, or starting a private one on loopback."""

import logging
import math
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import ray
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._raylet import GcsClient  # type: ignore[attr-defined]

from hpo.analysis.text import count
from hpo.errors import HpoError, InputError

# Ray keeps the first token that a process sees, so every local start in it must use the same.
_TOKEN = secrets.token_hex(32)


class Shape(NamedTuple):
    """What one worker holds. Workers are not shared between folders of the user's code."""

    cpus: float = 1
    gpus: float = 0
    folder: Path | None = None

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU and {self.gpus:g} GPU"


@contextmanager
def loopback() -> Iterator[None]:
    """A Ray started inside listens on loopback only and contacts nothing outside."""
    with tempfile.TemporaryDirectory(prefix="hpo-home-") as home:
        # Without this file in its home, Ray's head asks metadata addresses which cloud it is on.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off://none",
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            **_token(),
        }
        # Ray reads the first variable on import, which may lie in the past.
        with mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            before = {name: os.environ.get(name) for name in environment}
            os.environ.update(environment)
            try:
                yield
            finally:
                for name, value in before.items():
                    os.environ.pop(name) if value is None else os.environ.update({name: value})


def _token() -> dict[str, str]:
    if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        return {}
    own = Path.home() / ".ray" / "auth_token"
    return {"RAY_AUTH_TOKEN_PATH": str(own)} if own.is_file() else {"RAY_AUTH_TOKEN": _TOKEN}


@contextmanager
def connect(address: str | None, workers: int | None, cpus: float) -> Iterator[bool]:
    """Yields whether Ray is our own. That one has room for `workers`, each with `cpus`."""
    if ray.is_initialized():
        yield False
        return
    if not address and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        address = "auto"  # a submitted job belongs on its cluster
    # Away from a node, Ray aborts the process instead of raising.
    if address and (address.startswith("ray://") or not services.find_node_ids()):
        if address == "auto":
            raise InputError(
                "no Ray cluster is running on this machine. Start one, or leave out --address"
            )
        raise InputError(
            f"this machine is not a node of the cluster at {address}. Use `ray job submit`, "
            "or join it first with `ray start --address HOST:PORT --num-cpus 0`"
        )
    # A fixed cluster's autoscaler would call every spare request an error.
    ray_constants.AUTOSCALER_EVENTS = int(os.environ.get("RAY_SCHEDULER_EVENTS", "0"))
    if not sys.stdout.isatty():
        os.environ.setdefault("RAY_COLOR_PREFIX", "0")
    on_term = signal.getsignal(signal.SIGTERM)
    with ExitStack() as stack:
        if address:
            try:
                ray.init(address=address, logging_level=logging.ERROR)
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise HpoError(f"cannot connect to Ray at {address}: {error}") from None
        else:
            home = str(Path.home())
            stack.enter_context(loopback())
            fits = workers and cpus <= (os.cpu_count() or 1)
            cores = math.ceil(workers * max(cpus, 1)) if workers and fits else None
            _start_local(cores)
            # The private home outlives the start, but only Ray's own processes keep it.
            os.environ["HOME"] = home
        stack.callback(ray.shutdown)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_term)  # Ray has replaced it
        yield not address


def _start_local(cores: int | None) -> None:
    """Spares up to three seconds, for which `ray.init` has no switches."""
    get_node: Any = services.get_node

    def get_node_once_there(address: str, *args: Any, **keys: Any) -> Any:
        """Ray itself looks only once a second."""
        client, deadline = GcsClient(address=address), time.monotonic() + 5
        while not client.get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)
        return get_node(address, *args, **keys)

    # One fixed node needs neither the autoscaler's monitor nor the dashboard's head.
    skipped: dict[str, Any] = dict.fromkeys(["start_monitor", "start_api_server"], mock.DEFAULT)
    with (
        mock.patch.multiple(Node, create=True, **skipped),
        mock.patch.object(services, "get_node", get_node_once_there),
    ):
        ray.init("local", num_cpus=cores, include_dashboard=False, logging_level=logging.ERROR)


def nodes() -> list[Mapping[str, float]]:
    """The resources of each live node."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def slots(shape: Shape, resources: list[Mapping[str, float]]) -> int:
    """How many workers of this shape the nodes can hold."""
    total = 0
    for node in resources:
        fit = math.floor(node.get("CPU", 0) / shape.cpus + 1e-9)
        if shape.gpus:
            # A share must lie within one card.
            cards = node.get("GPU", 0)
            per_card = math.floor(1 / shape.gpus + 1e-9)
            fit = min(fit, int(cards * per_card if per_card else cards // shape.gpus))
        total += fit
    return total


def describe(resources: list[Mapping[str, float]]) -> str:
    return f"{count(len(resources), 'node')}, {totals(resources)}"


def totals(resources: list[Mapping[str, float]]) -> str:
    cpus, gpus = (sum(node.get(kind, 0) for node in resources) for kind in ("CPU", "GPU"))
    return f"{cpus:g} CPU, {gpus:g} GPU"
