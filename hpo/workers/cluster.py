"""Connecting to a Ray cluster, or starting a private one that stays on loopback."""

import logging
import math
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray

from hpo import cores
from hpo.errors import HpoError, InputError
from hpo.payload import WorkerKind
from hpo.text import count
from hpo.workers import ray_folder, ray_internals

# Ray keeps the first token that a process sees, so every local start in it must use the same.
_TOKEN = secrets.token_hex(32)


@contextmanager
def loopback() -> Iterator[None]:
    """A Ray started inside listens on loopback only and contacts nothing outside."""
    with tempfile.TemporaryDirectory(prefix="hpo-home-") as home, ray_folder.private() as folders:
        # Without this file in its home, Ray's head asks metadata addresses which cloud it is on.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off://none",
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            **folders,
            **_token(),
        }
        with _restoring(*environment), ray_internals.node_address_on_loopback():
            os.environ.update(environment)
            yield


@contextmanager
def _restoring(*names: str) -> Iterator[None]:
    """Put these environment variables back as they were."""
    before = _variables(*names)
    try:
        yield
    finally:
        _set(before)


def _variables(*names: str) -> dict[str, str | None]:
    return {name: os.environ.get(name) for name in names}


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _token() -> dict[str, str]:
    """The variables that give Ray a token, so that it does not write one into a home folder."""
    if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        return {}
    own = os.path.expanduser("~/.ray/auth_token")
    return {"RAY_AUTH_TOKEN_PATH": own} if os.path.isfile(own) else {"RAY_AUTH_TOKEN": _TOKEN}


@contextmanager
def connect(address: str | None, workers: int | None, cpus: float) -> Iterator[bool]:
    """Connect to Ray, and yield whether it is our own, with room for `workers` of `cpus` each."""
    if ray.is_initialized():
        yield False
        return
    if not address and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        address = "auto"  # a submitted job belongs on its cluster
    # Away from a node, Ray aborts the process instead of raising.
    if address and (address.startswith("ray://") or not ray_internals.machine_is_a_node()):
        if address == "auto":
            raise InputError(
                "no Ray cluster is running on this machine. Start one, or leave out --address"
            )
        raise InputError(
            f"this machine is not a node of the cluster at {address}. Use `ray job submit`, "
            "or join it first with `ray start --address HOST:PORT --num-cpus 0`"
        )
    # A fixed cluster's autoscaler would call every spare request an error.
    ray_internals.show_autoscaler_events(int(os.environ.get("RAY_SCHEDULER_EVENTS", "0")))
    on_term = signal.getsignal(signal.SIGTERM)
    with ExitStack() as stack:
        # Ray points `breakpoint()` at its own debugger, which fails once Ray has shut down.
        stack.enter_context(_restoring("PYTHONBREAKPOINT", "RAY_COLOR_PREFIX"))
        if not sys.stdout.isatty():
            os.environ.setdefault("RAY_COLOR_PREFIX", "0")
        if address:
            try:
                ray.init(address=address, logging_level=logging.ERROR)
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise HpoError(f"cannot connect to Ray at {address}: {error}") from None
        else:
            own = _variables("HOME", "TMPDIR")
            stack.enter_context(loopback())
            size = cores.usable()  # Ray would count the machine's
            if workers and cpus <= size:
                size = math.ceil(workers * max(cpus, 1))
            ray.init("local", num_cpus=size, include_dashboard=False, logging_level=logging.ERROR)
            _set(own)  # the private folders outlive the start, but only Ray's processes keep them
        stack.callback(ray.shutdown)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_term)  # Ray has replaced it
        yield not address


def nodes() -> list[Mapping[str, float]]:
    """The resources of each live node."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def slots(kind: WorkerKind, resources: list[Mapping[str, float]]) -> int:
    """How many workers of this kind the nodes can hold."""
    (cpus, gpus, _), total = kind, 0
    for node in resources:
        fit = math.floor(node.get("CPU", 0) / cpus + 1e-9)
        if gpus:
            # A share must lie within one card.
            cards = node.get("GPU", 0)
            per_card = math.floor(1 / gpus + 1e-9)
            fit = min(fit, int(cards * per_card if per_card else cards // gpus))
        total += fit
    return total


def describe(resources: list[Mapping[str, float]]) -> str:
    return f"{count(len(resources), 'node')}, {totals(resources)}"


def totals(resources: list[Mapping[str, float]]) -> str:
    cpus, gpus = (sum(node.get(kind, 0) for node in resources) for kind in ("CPU", "GPU"))
    return f"{cpus:g} CPU, {gpus:g} GPU"
