"""The search of `auto` and of guided metaheuristics: a model of the results picks each trial."""

import math
from collections.abc import Mapping

import numpy as np

from hpo.history import History
from hpo.optimizers.guide import Guide
from hpo.optimizers.guided import GENERATION, Guided, guide_seed, population
from hpo.optimizers.kernels import Array
from hpo.records import Trace
from hpo.search.base import Search
from hpo.search.cube import Cube, encode
from hpo.search.hints import hinted
from hpo.trial import Trial
from hpo.workload import Params


class GuidedSearch(Search):
    """Gives a `Guide` the history as points and losses. It proposes away from pending trials."""

    def __init__(self, optimizer: Guided, history: History, budget: int, seed: int) -> None:
        super().__init__(history, budget)
        self._algorithm, self._seed = optimizer.algorithm, guide_seed(np.random.default_rng(seed))
        self._point = np.empty(0)
        self._restart()

    def propose(self, number: int) -> Params:
        if not self.history.space:
            return {}
        self._catch_up()
        pending = self.history.pending
        running = [self._place(pending[other]) for other in sorted(pending) if other != number]
        self._point = self._guide.propose(number, np.vstack([self._x, *running]), self.losses)
        return self._cube.decode(self._point[None])[0]

    def point(self, number: int) -> Array:
        """The coordinates of the trial that was proposed last."""
        return self._point

    def trace(self) -> Trace:
        trace = super().trace()
        if self.history.space:
            self._catch_up()
            x, ends = np.nan_to_num(self._x), range(GENERATION, len(self._x) + 1, GENERATION)
            trace.populations = [population(x[:end], self.losses[:end]) for end in ends]
            trace.space = self._cube.space
        trace.counts.iterations = max(len(trace.populations) - 1, 0)
        return trace

    def _restart(self) -> None:
        self._cube = Cube(self.history.space)
        guide = Guide(self._algorithm, self._cube.domain, self._seed)
        self._guide = hinted(guide, self.opening, self._cube)
        self._x, self.losses = np.empty((0, len(self._cube.space))), np.empty(0)
        self._curves: list[tuple[Mapping[int, float], float]] = []  # of complete trials

    def _catch_up(self) -> None:
        new = self.new_results()
        if self._cube.space is not self.history.space:
            self._restart()
            new = sorted(self.history.seen, key=lambda trial: trial.number)
        self._x = np.vstack([self._x, *map(self._place, new)])
        self.losses = np.r_[self.losses, [self._loss(trial) for trial in new]]

    def _place(self, trial: Trial) -> Array:
        """A trial's coordinates, with NaN for the parameters that it did not use."""
        point = np.full(len(self._cube.space), np.nan)
        for j, name in enumerate(self._cube.space):
            if name in trial.distributions:
                point[j] = encode(self.history.range_in(trial, name), trial.params[name])
        return point

    def _loss(self, trial: Trial) -> float:
        if trial.state == "PRUNED" and trial.reports:
            return self._estimate(*max(trial.reports.items()))
        loss = self.history.goal.loss(trial)
        if trial.state == "COMPLETE" and trial.reports:
            self._curves.append((trial.reports, loss))
        return loss

    def _estimate(self, step: int, value: float) -> float:
        """The loss of a pruned trial: it ends at the rank that it held, but never as the best.

        As a failure, it would look worse than the poor trials that ran before pruning began.
        """
        as_loss = self.history.goal.as_loss
        pairs = np.array([(as_loss(curve[step]), f) for curve, f in self._curves if step in curve])
        pairs, loss = pairs[np.isfinite(pairs).all(-1)], as_loss(value)
        if not pairs.size or not math.isfinite(loss):
            return math.inf
        then, last = np.sort(pairs, axis=0).T
        estimate = np.interp(loss, then, last) + max(loss - then[-1], 0)
        return max(float(estimate), math.nextafter(last[0], math.inf))
