"""The guard that keeps a local Ray on loopback. By default, Ray listens and calls outwards."""

import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpo.workers import ray_internals

# Ray keeps the first token that a process sees, so every local start in it must use the same.
_TOKEN = secrets.token_hex(32)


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
        before = {name: os.environ[name] for name in environment if name in os.environ}
        os.environ.update(environment)
        try:
            with ray_internals.node_address_on_loopback():
                yield
        finally:
            for name in environment:
                os.environ.pop(name, None)
            os.environ.update(before)


def _token() -> dict[str, str]:
    """The variables that give Ray a token, so that it does not write one into a home folder."""
    if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        return {}
    own = Path.home() / ".ray" / "auth_token"
    return {"RAY_AUTH_TOKEN_PATH": str(own)} if own.is_file() else {"RAY_AUTH_TOKEN": _TOKEN}
