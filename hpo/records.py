"""What a study leaves behind, as plain data. The store writes it; MLflow and the report read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpo.workload import Direction

Columns = dict[str, NDArray[Any]]


class Snapshot(NamedTuple):
    """A metaheuristic's state between iterations: cube coordinates, values as minimised."""

    iteration: int  # 0 is the first population
    evaluations: int
    x: NDArray[np.float64]
    f: NDArray[np.float64]
    memory: dict[str, NDArray[Any]]


@dataclass
class Counts:
    """A study's row of the fairness table. None stands for "does not apply" or "not known"."""

    evaluations: int = 0
    iterations: int | None = None
    failures: int = 0
    pruned: int = 0
    repeats: int | None = 0  # evaluations of a point that had been evaluated before
    reused: int = 0  # repeats that took the earlier result, on a deterministic problem
    random_fallbacks: int = 0  # parameter values drawn at random, not chosen by the optimizer
    discarded: int = 0  # results that the optimizer never learned from
    optimizer_seconds: float = 0.0


@dataclass
class Trace:
    """The course of one search."""

    trials: Columns
    """`number`, `state` (as Optuna spells it), `value` and `params_<name>`, in order of number.

    A long benchmark study keeps only its improvements; `counts.evaluations` has the total.
    """
    populations: list[Snapshot] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)


@dataclass(frozen=True)
class ProblemInfo:
    """What a reader of results needs to know about a problem."""

    name: str
    """Such as "cec2020/f5/d10" or "analog-filter". A study names the problem by its label."""
    direction: Direction = "minimize"
    benchmark: bool = False
    optimum: float | None = None
    """Where known, results are shown as |value - optimum| / `scale`, and as 0 below `floor`."""
    scale: float = 1.0
    floor: float = 0.0
    measure: str = "value"
    """The name of what is shown: "value", "error" or "regret"."""
    notes: tuple[str, ...] = ()
    """What was read or simulated, and how it was split."""

    def shown(self, values: Any) -> Any:
        """Objective values as `measure`."""
        if self.optimum is None:
            return values
        gap = np.abs(values - self.optimum) / self.scale
        return gap * (gap >= self.floor)


@dataclass(frozen=True)
class Study:
    """One optimizer on one problem with one seed."""

    key: str
    """A hash of everything that decides the trials. It names the study's files."""
    problem: str
    optimizer: str
    seed: int
    budget: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The optimizer's resolved settings."""
    reference: bool = False
    """Fixed parameters, evaluated once: shown beside the searches, not ranked against them."""


@dataclass
class Record:
    """A study and what is known of it so far."""

    study: Study
    trace: Trace
    finished: bool = False
    metrics: Mapping[str, float] = field(default_factory=dict)
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None
    """Why the final fit, or a whole benchmark study, failed."""

    def best(self, direction: Direction) -> int | None:
        """The row of the first best trial, if any trial is complete."""
        trials = self.trace.trials
        rows = np.flatnonzero(trials["state"] == "COMPLETE")
        sign = 1 if direction == "minimize" else -1
        return int(rows[np.argmin(sign * trials["value"][rows])]) if len(rows) else None

    def params(self, row: int) -> dict[str, Any]:
        """One trial's parameters, without those that were inactive in it."""
        cells = {
            name.removeprefix("params_"): column[row : row + 1].tolist()[0]
            for name, column in self.trace.trials.items()
            if name.startswith("params_")
        }
        return {name: value for name, value in cells.items() if value == value}

    def curve(self, direction: Direction) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The evaluations spent at each improvement, and the best value from then on."""
        trials = self.trace.trials
        rows = trials["state"] == "COMPLETE"
        values, spent = trials["value"][rows], trials["number"][rows] + 1
        best = (np.minimum if direction == "minimize" else np.maximum).accumulate(values)
        improved = np.r_[True, best[1:] != best[:-1]][: len(best)]
        return spent[improved], best[improved]
