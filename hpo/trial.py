"""A trial: the one record of an evaluation, from its proposal to its storage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, cast

from hpo.workload import Params

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial

Space = Mapping[str, "BaseDistribution"]
State = Literal["RUNNING", "COMPLETE", "PRUNED", "FAIL"]


@dataclass(frozen=True)
class Trial:
    """A search proposes it as RUNNING, and a worker returns a copy with the result."""

    number: int
    params: Params
    distributions: Space
    """The range of each parameter. In a result, of those that the objective really used."""
    state: State = "RUNNING"
    values: tuple[float, ...] = ()
    """A value per objective."""
    reports: Mapping[int, float] = field(default_factory=dict)
    """The intermediate values that it reported, by step."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """The user attributes that the objective set."""
    pruner_state: Mapping[str, Any] = field(default_factory=dict)
    """What its pruner noted on it, as Optuna's system attributes."""
    started: float = 0.0
    seconds: float = 0.0
    error: str | None = None
    reused: int | None = None
    """The number of the earlier trial whose result it took."""

    @classmethod
    def from_optuna(cls, trial: "FrozenTrial") -> "Trial":
        """What a search needs to know of a trial in any Optuna study."""
        state = cast(State, trial.state.name) if trial.state.is_finished() else "RUNNING"
        values, reports = tuple(trial.values or ()), trial.intermediate_values
        return cls(trial.number, trial.params, trial.distributions, state, values, reports)

    @property
    def finished(self) -> bool:
        return self.state != "RUNNING"

    @property
    def value(self) -> float | None:
        return self.values[0] if self.values else None
