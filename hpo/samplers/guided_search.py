"""A guided optimizer in an experiment, with the window that Optuna's samplers get."""

import numpy as np

from hpo.optimizers.base import settled
from hpo.optimizers.guided import GENERATION, Guided, population
from hpo.records import Trace
from hpo.samplers.evidence import Evidence
from hpo.samplers.method import Outcome, Space
from hpo.samplers.search import BaseSearch
from hpo.workload import Direction, Params


class GuidedSearch(BaseSearch):
    """Trial n sees the trials up to n - `parallel` as finished, and the later ones as running."""

    def __init__(
        self, optimizer: Guided, space: Space | None, direction: Direction, budget: int, seed: int
    ) -> None:
        super().__init__(space, budget)
        self._optimizer, self._direction, self._seed = optimizer, direction, seed
        self._declared = self.space
        self._evidence = self._gathered(self.space, [])
        self._read = 0
        self._running: dict[int, tuple[Params, Space]] = {}

    def propose(self, number: int) -> Params | None:
        needed = settled(number, self._optimizer.parallel) if self.space else number
        if len(self.outcomes) < needed:
            return None
        new = self.outcomes[self._read : needed]
        self._read += len(new)
        for outcome in new:
            self.learn(outcome)
            self._running.pop(outcome.number, None)
        if not self.space:
            return {}
        if self._evidence.cube.space is self.space:
            self._evidence.add(new)
        else:
            self._evidence = self._gathered(self.space, self.outcomes[: self._read])
        evidence = self._evidence
        point = evidence.propose(number, (evidence.place(*r) for r in self._running.values()))
        params = evidence.cube.decode(point[None])[0]
        self._running[number] = params, self.space
        return dict(params)

    def trace(self) -> Trace:
        trace = super().trace()
        if self.space:
            evidence = self._gathered(self.space, self.outcomes)
            x, ends = np.nan_to_num(evidence.x), range(GENERATION, len(evidence.f) + 1, GENERATION)
            trace.populations = [population(x[:end], evidence.f[:end]) for end in ends]
        trace.counts.iterations = max(len(trace.populations) - 1, 0)
        return trace

    def _gathered(self, space: Space, outcomes: list[Outcome]) -> Evidence:
        evidence = Evidence(self._optimizer, space, self._declared, self._direction, self._seed)
        evidence.add(outcomes)
        return evidence
