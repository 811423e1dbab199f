"""The bookkeeping that every search shares."""

from abc import ABC, abstractmethod
from dataclasses import replace
from time import perf_counter

from hpo.records import Trace
from hpo.samplers.method import Outcome, Space
from hpo.samplers.traces import tabulate
from hpo.workload import Params


class BaseSearch(ABC):
    """Telling only files an outcome. A subclass reads them in trial order, when it proposes."""

    def __init__(self, space: Space | None, budget: int) -> None:
        self.space: Space = space or {}
        """Replaced when it grows, never changed in place."""
        self.defined_by_run = space is None
        self.budget = budget
        self.outcomes: list[Outcome] = []
        self._early: dict[int, Outcome] = {}
        self._offered: dict[int, Space] = {}
        self._asked = 0
        self._fallbacks = 0
        self._seconds = 0.0

    @abstractmethod
    def propose(self, number: int) -> Params | None:
        """The parameters of this trial, in `self.space`, or None if it must wait."""

    def ask(self) -> tuple[int, Params, Space] | None:
        number = self._asked
        if number >= self.budget:
            return None
        began = perf_counter()
        params = self.propose(number)
        self._seconds += perf_counter() - began
        if params is None:
            return None
        self._asked += 1
        self._offered[number] = self.space
        return number, params, self.space

    def tell(self, outcome: Outcome) -> None:
        self._fallbacks += len(self.drawn_at_random(outcome, self._offered.pop(outcome.number)))
        self._early[outcome.number] = outcome
        while len(self.outcomes) in self._early:
            self.outcomes.append(self._early.pop(len(self.outcomes)))

    def trace(self) -> Trace:
        trials, counts = tabulate([*self.outcomes, *self._early.values()])
        counts = replace(counts, random_fallbacks=self._fallbacks, optimizer_seconds=self._seconds)
        return Trace(trials, [], counts)

    def drawn_at_random(self, outcome: Outcome, offered: Space) -> set[str]:
        """The parameters of a trial whose values the optimizer did not choose."""
        if outcome.distributions is offered:
            return set()
        return {
            name
            for name, distribution in outcome.distributions.items()
            if offered.get(name) != distribution and not distribution.single()
        }

    def learn(self, outcome: Outcome) -> None:
        """Add the parameters that a define-by-run objective used for the first time."""
        if self.defined_by_run and (new := new_parameters(outcome, self.space)):
            self.space = dict(sorted({**self.space, **new}.items()))


def new_parameters(outcome: Outcome, known: Space) -> Space:
    """Those of an outcome that are not known yet and leave something to choose."""
    return {
        name: distribution
        for name, distribution in outcome.distributions.items()
        if name not in known and not distribution.single()
    }
