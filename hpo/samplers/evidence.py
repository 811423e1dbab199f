"""A study's trials in the form that a guide takes, for the scheduler and the sampler alike."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from optuna.trial import TrialState

from hpo.optimizers.guide import Guide
from hpo.optimizers.guided import Guided, guide_seed
from hpo.optimizers.kernels import Array
from hpo.samplers.cube import Axis, Cube
from hpo.samplers.method import Outcome, Space
from hpo.workload import Direction, Params


class Evidence:
    """A parameter outside `declared` is placed within the range that it had in each trial."""

    def __init__(
        self, optimizer: Guided, space: Space, declared: Space, direction: Direction, seed: int
    ) -> None:
        self.cube, self._declared = Cube(space), declared
        key = guide_seed(np.random.default_rng(seed))
        self._guide = Guide(optimizer.algorithm, self.cube.domain, key)
        self._sign = 1 if direction == "minimize" else -1
        self._courses: list[tuple[Mapping[int, float], float]] = []  # of complete trials
        self.x, self.f = np.empty((0, len(space))), np.empty(0)
        """Finished trials, with values as minimised."""

    def add(self, outcomes: Iterable[Outcome]) -> None:
        rows = [(self.place(o.params, o.distributions), self._value(o)) for o in outcomes]
        self.x = np.vstack([self.x, *(x for x, _ in rows)])
        self.f = np.r_[self.f, [f for _, f in rows]]

    def propose(self, number: int, running: Iterable[Array]) -> Array:
        return self._guide.propose(number, np.vstack([self.x, *running]), self.f)

    def place(self, params: Params, used: Space) -> Array:
        """A trial's coordinates; NaN for the parameters that it did not use."""
        point = np.full(len(self.cube.axes), np.nan)
        for j, (name, axis) in enumerate(zip(self.cube.space, self.cube.axes, strict=True)):
            if name in used:
                own = name in self._declared or used[name] == axis.distribution
                point[j] = (axis if own else Axis(used[name])).coordinate(params[name])
        return point

    def _value(self, outcome: Outcome) -> float:
        if outcome.state == TrialState.COMPLETE and outcome.value is not None:
            if outcome.progress:
                self._courses.append((outcome.progress, self._sign * outcome.value))
            return self._sign * outcome.value
        if outcome.state == TrialState.PRUNED and outcome.progress:
            return self._estimate(*max(outcome.progress.items()))
        return math.inf

    def _estimate(self, step: int, value: float) -> float:
        """A pruned trial is taken to end at the rank that it held, but never as the best.

        As a failure, it would look worse than the poor trials that ran before pruning began.
        """
        pairs = np.array([(self._sign * c[step], f) for c, f in self._courses if step in c])
        pairs, value = pairs[np.isfinite(pairs).all(-1)], self._sign * value
        if not pairs.size or not math.isfinite(value):
            return math.inf
        then, last = np.sort(pairs, axis=0).T
        estimate = np.interp(value, then, last) + max(value - then[-1], 0)
        return max(float(estimate), math.nextafter(last[0], math.inf))
