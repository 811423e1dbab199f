"""What the scheduler needs from an optimizer of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from hpo.loading import Source
from hpo.records import ProblemInfo, Trace
from hpo.workload import Direction, Params

Space = Mapping[str, BaseDistribution]


@dataclass(frozen=True)
class Outcome:
    """One evaluated trial. Its parameters decide, where they differ from those asked for."""

    number: int
    state: TrialState
    value: float | None
    params: Params
    distributions: Space
    progress: Mapping[int, float] = field(default_factory=dict)
    """The values that it reported while it ran, by step."""
    marks: Mapping[str, Any] = field(default_factory=dict)
    """What its pruner noted on it, as Optuna's system attributes."""
    reused: int | None = None
    """The earlier trial whose result it took."""

    @classmethod
    def of(cls, trial: FrozenTrial) -> "Outcome":
        ours = trial.system_attrs.get("hpo", {})
        result = trial.number, trial.state, trial.value, trial.params, trial.distributions
        return cls(*result, trial.intermediate_values, ours.get("marks", {}), ours.get("reused"))


class Search(Protocol):
    """One study, asked and told by the driver. Its trials never depend on the order of telling.

    To resume, make a new search and tell it the stored outcome of each trial that it asks for.
    """

    outcomes: list[Outcome]
    """Those of trials 0, 1, ... up to the first that is still running."""

    def ask(self) -> tuple[int, Params, Space] | None:
        """The next trial, or None if it must wait for results or the budget is used up."""

    def tell(self, outcome: Outcome) -> None: ...

    def trace(self) -> Trace:
        """All that has been told so far, with every generation's population."""


class Benchmark(Protocol):
    """A problem so cheap that a whole study runs inside one worker."""

    @property
    def info(self) -> ProblemInfo: ...

    @property
    def space(self) -> Space: ...

    def evaluate(self, params: Params) -> float:
        """The value at a point of `space`."""

    def shown(self, params: Params) -> Params:
        """A point of `space` as results show it: a table searches positions and shows values."""

    def point(self, shown: Params) -> Params:
        """The inverse of `shown`. Raises InputError unless the point can be evaluated."""


class Method(ABC):
    """An entry of an experiment's `optimizers`. It is pickled to workers for benchmarks."""

    name: str
    """Short and lower-case for built-ins ("ihba"); the class's name for plug-ins."""
    source: Source | None = None
    """Where the code is, unless it is this package's or one of its dependencies'."""
    reference: bool = False
    """Not a search but one trial, of the parameters in `settings(...)["params"]`."""

    @abstractmethod
    def settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        """Every setting with its resolved value, as JSON data. Part of a study's identity."""

    @abstractmethod
    def width(self, budget: int, dim: int | None) -> int:
        """The most trials of one study that can run at once."""

    @abstractmethod
    def check(self, budget: int, space: Space | None, info: ProblemInfo) -> None:
        """Raise InputError, with the reason, if this pairing cannot run or would take days."""

    @abstractmethod
    def search(self, space: Space | None, direction: Direction, budget: int, seed: int) -> Search:
        """`space` is None for a define-by-run objective: it is then learned from the outcomes."""

    @abstractmethod
    def solve(self, benchmark: Benchmark, budget: int, seed: int, keep_all: bool) -> Trace:
        """A whole study on a benchmark."""
