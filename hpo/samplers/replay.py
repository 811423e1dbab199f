"""A metaheuristic, stepped through a study's trials. Trial n is its evaluation n."""

import copy
import math
from collections.abc import Sequence

from optuna.trial import TrialState

from hpo.optimizers.base import Optimizer
from hpo.optimizers.kernels import Array
from hpo.optimizers.stepper import Stepper
from hpo.samplers.cube import Axis, Cube
from hpo.samplers.method import Outcome, Space
from hpo.workload import Direction, Params


class Replay:
    """A parameter outside `declared` is placed within the range that it had in each trial."""

    def __init__(
        self,
        optimizer: Optimizer,
        space: Space,
        declared: Space,
        direction: Direction,
        budget: int,
        seed: int,
        forkable: bool,
    ) -> None:
        self.cube = Cube(space)
        self.stepper = Stepper(optimizer, len(space), budget, seed, self.cube.grid, forkable)
        self._declared = declared
        self._sign = 1 if direction == "minimize" else -1
        self._decoded: list[Params] = []

    @property
    def batch(self) -> range:
        """The trial numbers of the current batch."""
        first = self.stepper.evaluations
        return range(first, first + len(self.stepper.ask()))

    def point(self, number: int) -> Array:
        return self.stepper.ask()[number - self.stepper.evaluations]

    def params(self, number: int) -> Params:
        self._decoded = self._decoded or self.cube.decode(self.stepper.ask())
        return self._decoded[number - self.stepper.evaluations]

    def advance(self, outcomes: Sequence[Outcome | None]) -> bool:
        """Tell the current batch, with None for an unfinished trial. True if an iteration ended."""
        x, values = self.stepper.ask().copy(), []
        for number, point, outcome in zip(self.batch, x, outcomes, strict=True):
            if outcome is None or outcome.state != TrialState.COMPLETE or outcome.value is None:
                values.append(math.inf)
            else:
                values.append(self._sign * outcome.value)
            if outcome is not None:
                self._correct(point, self.params(number), outcome)
        self._decoded = []
        return self.stepper.tell(values, x)

    def fork(self) -> "Replay":
        twin = copy.copy(self)
        twin.stepper = self.stepper.fork()
        return twin

    def _correct(self, point: Array, proposed: Params, outcome: Outcome) -> None:
        """Move a proposal to what was evaluated. Inactive parameters keep their coordinate."""
        for j, (name, axis) in enumerate(zip(proposed, self.cube.axes, strict=True)):
            if name not in outcome.distributions:
                continue
            used, value = outcome.distributions[name], outcome.params[name]
            if name not in self._declared and used != axis.distribution:
                point[j] = Axis(used).encode(value, point[j])
            elif value != proposed[name]:
                point[j] = axis.encode(value, point[j])
