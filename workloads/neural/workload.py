"""What the diagnosis workloads that train a network share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hpo.errors import InputError, whole
from hpo.workload import Context, Params

from ..diagnosis import Array, Dataset, Diagnosis, Fold

FEWEST_EPOCHS = 3


class Effort(NamedTuple):
    """How long a fit trains."""

    epochs: int
    """At `scale: paper`, and the most at `scale: quick`."""
    examples: int
    """At `scale: quick`: the epochs are as many as show the network about this many examples."""


@dataclass(frozen=True)
class NeuralDiagnosis(Diagnosis):
    epochs: int | None = None
    """Per trial. By default it follows from `scale` and the amount of training data."""
    final_epochs: int | None = None
    """For the final fit, likewise."""

    deterministic: ClassVar[bool] = True
    trial_effort: ClassVar[Effort]
    final_effort: ClassVar[Effort]
    not_simulated: ClassVar[tuple[str, ...]] = ("epochs", "final_epochs", "model")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_counts(epochs=(1, 100_000), final_epochs=(1, 100_000))

    def check_counts(self, **bounds: tuple[int, int]) -> None:
        for name, (low, high) in bounds.items():
            if (value := getattr(self, name)) is not None:
                whole(name, value, low, high)

    def check_simulator_is_used(self, *names: str) -> None:
        for name in names:
            if self.data is not None and getattr(self, name) != getattr(type(self), name):
                raise InputError(f"{name} is a setting of the simulator, so not one for `data:`")

    def resources(self) -> tuple[float, float]:
        # These networks leave most of a card idle; its memory is what limits the sharing.
        return 1, 0.125 if self.scale == "quick" else 0.25

    def evaluate(self, data: Dataset, params: Params, context: Context) -> float:
        from .threads import threads  # PyTorch is not loaded in the driver, which never trains

        with threads(context.cpus):
            return super().evaluate(data, params, context)

    def epochs_for(self, fold: Fold) -> int:
        if given := self.final_epochs if fold.final else self.epochs:
            return given
        effort = self.final_effort if fold.final else self.trial_effort
        if self.scale == "paper":
            return effort.epochs
        return min(max(round(effort.examples / len(fold.train)), FEWEST_EPOCHS), effort.epochs)


def check_params(params: Params, most: Mapping[str, int]) -> None:
    """Refuse what a user's own space may hold but no network can. `most` limits whole numbers."""
    for name, value in params.items():
        number = value if isinstance(value, int | float) else math.nan
        if name in most and not (1 <= number <= most[name] and isinstance(number, int)):
            raise InputError(
                f"{name} must be a whole number from 1 to {most[name]:,}, got {value!r}. "
                "A range needs `type: int`."
            )
        if name == "learning_rate" and not number > 0:
            raise InputError(f"learning_rate must be above 0, got {value!r}")
        if name == "dropout" and not 0 <= number < 1:
            raise InputError(f"dropout must be at least 0 and below 1, got {value!r}")


def mean_distance(probabilities: Array, y: Array) -> float:
    """The mean Euclidean distance from the one-hot truth: 0 at best and √2 at worst."""
    errors = probabilities - (y[:, None] == np.arange(probabilities.shape[1]))
    return float(np.linalg.norm(errors, axis=1).mean())
