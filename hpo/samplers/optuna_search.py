"""Optuna's samplers, asked and told in an order that timing cannot change."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from hpo.errors import refuse_constraints
from hpo.optimizers.base import settled
from hpo.records import Trace
from hpo.samplers.method import Outcome, Space
from hpo.samplers.search import BaseSearch
from hpo.workload import Direction, Params


@contextmanager
def quiet() -> Iterator[None]:
    """Without Optuna's log lines and warnings. What they would say is in the fairness table."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(level)


class _Study(optuna.Study):
    def stop(self) -> None:
        """A sampler that has tried its whole grid asks to stop. Here the budget decides."""


class WindowSearch(BaseSearch):
    """Trial n sees the trials up to n - `window` as finished, and the later ones as running.

    After `startup` complete trials, what the sampler leaves out of its joint proposal counts as
    a random fallback. None is for samplers that model single parameters too, as TPE does.
    """

    def __init__(
        self,
        make_sampler: Callable[[], BaseSampler],
        space: Space | None,
        direction: Direction,
        budget: int,
        window: int,
        startup: int | None,
    ) -> None:
        super().__init__(space, budget)
        self._window, self._startup = window, startup
        self._storage = optuna.storages.InMemoryStorage()
        with quiet():
            name = optuna.create_study(storage=self._storage, direction=direction).study_name
            self._study = _Study(name, self._storage, make_sampler())
        self._shown = 0  # trials that the sampler sees as finished
        self._complete = 0
        self._left_out: dict[int, set[str]] = {}

    def finished_before(self, number: int) -> int:
        """How many trials the sampler is to see as finished when it proposes this one."""
        return settled(number, self._window) if self.space else number

    def propose(self, number: int) -> Params | None:
        needed = self.finished_before(number)
        if len(self.outcomes) < needed:
            return None
        with quiet():
            while self._shown < needed:
                outcome = self.outcomes[self._shown]
                self.learn(outcome)
                self.show(outcome)
                self._shown += 1
                self._complete += outcome.state == TrialState.COMPLETE
            trial = self._study.ask(dict(self.space))
            if self.space and self._startup is not None and self._complete >= self._startup:
                self._left_out[number] = self.space.keys() - trial.relative_params.keys()
        return trial.params

    def show(self, outcome: Outcome) -> None:
        used = {n: d for n, d in outcome.distributions.items() if self.space.get(n) == d}
        value = outcome.value if outcome.state == TrialState.COMPLETE else None
        # TPE ranks pruned trials by these.
        self._storage.get_trial(outcome.number).intermediate_values = dict(outcome.progress)
        self.finish(outcome.number, outcome.params, used, outcome.state, value)

    def finish(
        self, number: int, params: Params, space: Space, state: TrialState, value: float | None
    ) -> None:
        # Optuna has no call that takes back a parameter, but this storage hands out its own copy.
        stored = self._storage.get_trial(number)
        stored.params = {name: params[name] for name in space}
        stored.distributions = dict(space)
        # A sampler with a `constraints_func` sets them here.
        refuse_constraints(self._study.tell(number, value, state).constraints)

    def drawn_at_random(self, outcome: Outcome, offered: Space) -> set[str]:
        left_out = self._left_out.pop(outcome.number, set()) & outcome.distributions.keys()
        drawn = {name for name in left_out if not offered[name].single()}
        return drawn | super().drawn_at_random(outcome, offered)


class GenerationSearch(WindowSearch):
    """CMA-ES: its start-up trials one by one, then whole generations.

    Optuna's sampler would wait for a replacement of each failed trial, and discard the rest of
    the next batch. So a failed trial stays in its generation, as the worst of it.
    """

    def __init__(
        self,
        make_sampler: Callable[[], BaseSampler],
        space: Space | None,
        direction: Direction,
        budget: int,
        popsize: int | None,
        startup: int,
    ) -> None:
        super().__init__(make_sampler, space, direction, budget, 1, max(startup, 1))
        self._popsize = popsize
        self._worst = math.inf if direction == "minimize" else -math.inf
        self._first = budget  # the first trial of the first generation, once that is known

    def finished_before(self, number: int) -> int:
        if number <= self._first:
            return number
        assert self._popsize is not None
        return number - (number - self._first) % self._popsize

    def propose(self, number: int) -> Params | None:
        params = super().propose(number)
        if params is not None and number < self._first and number in self._left_out:
            self._first = number
            modelled = len(self.space) - len(self._left_out[number])
            self._popsize = self._popsize or default_popsize(modelled)
        return params

    def show(self, outcome: Outcome) -> None:
        if outcome.number < self._first:
            super().show(outcome)
            return
        # An inactive parameter keeps its proposal, or CMA-ES would drop it for good.
        asked = self._storage.get_trial(outcome.number)
        used: dict[str, Any] = {
            name: outcome.params[name]
            for name, distribution in outcome.distributions.items()
            if asked.distributions.get(name) == distribution
        }
        value = outcome.value if outcome.state == TrialState.COMPLETE else self._worst
        self.finish(
            outcome.number, asked.params | used, asked.distributions, TrialState.COMPLETE, value
        )

    def trace(self) -> Trace:
        trace = super().trace()
        trace.counts.iterations = max(len(self.outcomes) - self._first, 0) // (self._popsize or 1)
        return trace


def default_popsize(dim: int) -> int:
    return 4 + math.floor(3 * math.log(max(dim, 1)))


def count_numeric(space: Space) -> int:
    """The parameters that CMA-ES can search."""
    return sum(not (d.single() or isinstance(d, CategoricalDistribution)) for d in space.values())
