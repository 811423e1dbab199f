"""live.json: the trials that are running now, which the driver writes for MLflow to follow."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from hpo import atomic, passwords
from hpo.store.manifest import plain
from hpo.workload import Params

LIVE = "live.json"


@dataclass(frozen=True)
class LiveTrial:
    """A trial that has run for some seconds, with what it has shown so far."""

    study: str
    """The key of its study."""
    number: int
    params: Params
    started: float
    reports: list[tuple[int, float]]
    """The steps and intermediate values that it has reported."""
    metrics: dict[str, list[tuple[int, float]]]
    """The steps and values that its code has logged to MLflow, by name."""
    output: str
    """The end of what it has printed."""


def write(folder: Path, trials: Iterable[LiveTrial]) -> None:
    content = plain([asdict(trial) for trial in trials])
    for trial in content:
        trial.update(params=passwords.blank(trial["params"]))
        trial.update(output=passwords.conceal(trial["output"]))
    atomic.write(folder / LIVE, json.dumps(content), mode=0o600)  # it holds trials' output


def read(folder: Path) -> list[LiveTrial]:
    """The running trials. A driver that was killed leaves its last ones behind."""
    try:
        return [LiveTrial(**trial) for trial in json.loads((folder / LIVE).read_bytes())]
    except (OSError, ValueError, TypeError):  # the next write replaces a damaged file
        return []
