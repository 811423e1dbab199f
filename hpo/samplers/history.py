"""What a sampler's process knows of an Optuna study. Nothing is written to the study."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from hpo.optimizers.base import settled
from hpo.samplers.evidence import Evidence
from hpo.samplers.method import Outcome, Space
from hpo.samplers.replay import Replay
from hpo.samplers.search import new_parameters

BULK = 32  # from this many trials on, one query for all is quicker than two for each


class History(ABC):
    """A proposal never waits for unfinished trials."""

    def __init__(self, storage: BaseStorage, study_id: int, declared: Space, horizon: int) -> None:
        self.storage, self.study_id = storage, study_id
        self.horizon = horizon
        self._declared = self._space = declared
        self._outcomes: list[Outcome | None] = []
        self._unfinished: dict[int, Outcome | None] = {}
        """With the parameters that each has asked for so far."""
        self._points: dict[int, dict[str, float]] = {}

    def point(self, number: int) -> dict[str, float]:
        """A trial's coordinate for each parameter known when it first asked."""
        if number not in self._points:
            self._points[number] = self._propose(number)
        return self._points[number]

    @abstractmethod
    def _propose(self, number: int) -> dict[str, float]: ...

    def _read(self, number: int) -> int:
        """Catch up with the trials before `number`. Gives the first that changed, or `number`."""
        self._unfinished |= dict.fromkeys(range(len(self._outcomes), number))
        self._outcomes += [None] * (number - len(self._outcomes))
        stale = number
        for trial in self._fetch(sorted(n for n in self._unfinished if n < number)):
            self._unfinished[trial.number] = outcome = Outcome.of(trial)
            if not trial.state.is_finished():
                continue
            if new := new_parameters(outcome, self._space):
                # Sorted, since storages differ in the order that they keep.
                learned = sorted({**self._space, **new}.items())
                self._space = {**self._declared, **dict(learned)}
            self._outcomes[trial.number] = outcome
            del self._unfinished[trial.number]
            self._points.pop(trial.number, None)
            stale = min(stale, trial.number)
        return stale

    def _fetch(self, numbers: list[int]) -> list[FrozenTrial]:
        # From the storage: the study that a Hyperband pruner hands out hides some trials.
        storage, study_id = self.storage, self.study_id
        if len(numbers) >= BULK:
            wanted = set(numbers)
            trials = storage.get_all_trials(study_id, deepcopy=False)
            return [trial for trial in trials if trial.number in wanted]
        ids = (storage.get_trial_id_from_study_id_trial_number(study_id, n) for n in numbers)
        return [storage.get_trial(trial_id) for trial_id in ids]


class ReplayedHistory(History):
    """A metaheuristic's state, as a cached replay in which unfinished trials count as failed.

    The state from before each such guess is kept, and taken up again as soon as one of those
    trials has finished.
    """

    def __init__(self, start: Callable[[Space, int], Replay], *args: Any) -> None:
        super().__init__(*args)
        self._start = start
        self._replay: Replay | None = None
        self._before_guesses: list[Replay] = []

    def _propose(self, number: int) -> dict[str, float]:
        space, horizon, replay = self._space, self.horizon, self._replay
        self._replay = None  # stays so if the algorithm raises, or Ctrl-C lands in it
        stale = self._read(number)
        while number >= self.horizon:
            self.horizon *= 2
        if not self._space:
            return {}
        if replay and space is self._space and horizon == self.horizon:
            while self._before_guesses and self._before_guesses[-1].batch.stop > stale:
                replay = self._before_guesses.pop()
        else:
            replay = None
        if replay is None or number < replay.batch.start:
            replay, self._before_guesses = self._start(self._space, self.horizon), []
        while (batch := replay.batch).stop <= number:
            outcomes = self._outcomes[batch.start : batch.stop]
            if not self._unfinished.keys().isdisjoint(batch):
                self._before_guesses.append(replay.fork())
            replay.advance(outcomes)
        self._replay = replay
        return dict(zip(self._space, replay.point(number).tolist(), strict=True))


class GuidedHistory(History):
    """A guide sees the latest `parallel` - 1 trials as running, and any that really are."""

    def __init__(self, start: Callable[[Space], Evidence], parallel: int, *args: Any) -> None:
        super().__init__(*args)
        self._start, self._parallel = start, parallel
        self._evidence: Evidence | None = None
        self._added = 0
        self._passed_over: list[int] = []  # unfinished when their turn came

    def _propose(self, number: int) -> dict[str, float]:
        self._read(number)
        if not self._space:
            return {}
        evidence, self._evidence = self._evidence, None  # stays so if Ctrl-C lands in between
        if evidence is None or evidence.cube.space is not self._space:
            evidence, self._added, self._passed_over = self._start(self._space), 0, []
        stop = max(self._added, settled(number, self._parallel))
        due = [*self._passed_over, *range(self._added, stop)]
        evidence.add(filter(None, (self._outcomes[n] for n in due)))
        self._added = stop
        self._passed_over = [n for n in due if n in self._unfinished]
        self._evidence = evidence
        # Threads may ask out of order, so later trials can be under way too.
        running = {*self._passed_over, *range(self._added, number), *self._points}
        point = evidence.propose(number, (self._place(n, evidence) for n in sorted(running)))
        return dict(zip(self._space, point.tolist(), strict=True))

    def _place(self, number: int, evidence: Evidence) -> Any:
        if (proposed := self._points.get(number)) is not None:
            return np.array([proposed.get(name, np.nan) for name in self._space])
        trial = self._unfinished.get(number) or self._outcomes[number]
        return evidence.place(*((trial.params, trial.distributions) if trial else ({}, {})))
