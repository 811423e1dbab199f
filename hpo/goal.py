"""What makes one trial better than another. No other module looks at a direction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hpo.trial import Trial
from hpo.workload import Direction

Values = TypeVar("Values", float, NDArray[Any])
Table = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Goal:
    """Compares trials through their losses, of which the lower is always the better."""

    direction: Direction = "minimize"

    @property
    def ascending(self) -> bool:
        """Whether the best value comes first when values are sorted upwards."""
        return self.direction == "minimize"

    @property
    def worst(self) -> float:
        """The value that no other is worse than."""
        return self.as_loss(math.inf)

    def as_loss(self, values: Values) -> Values:
        return values if self.ascending else -values

    def loss(self, trial: Trial) -> float:
        """The loss of a complete trial, and infinity for any other."""
        return self.as_loss(trial.values[0]) if trial.state == "COMPLETE" else math.inf

    def improvements(self, trials: Table) -> NDArray[np.intp]:
        """The rows of a table of trials that are complete and better than all before them."""
        rows = np.flatnonzero(trials["state"] == "COMPLETE")
        lowest = np.minimum.accumulate(self.as_loss(trials["value"][rows]))
        improved = np.ones(len(rows), bool)
        improved[1:] = lowest[1:] < lowest[:-1]
        return rows[improved]

    def best(self, trials: Table) -> int | None:
        """The row of the first best trial, or None if no trial is complete."""
        rows = self.improvements(trials)
        return int(rows[-1]) if len(rows) else None

    def curve(self, trials: Table) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The evaluations spent at each improvement, and the best value from then on."""
        rows = self.improvements(trials)
        return trials["number"][rows] + 1, trials["value"][rows]

    def best_of(self, values: NDArray[np.float64]) -> int:
        """The position of the first best value. NaN counts as the worst."""
        return int(np.argsort(self.as_loss(values), kind="stable")[0])
