"""A metaheuristic's state as a cached replay of an Optuna study. Nothing is written to it."""

from collections.abc import Callable

from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from hpo.samplers.method import Outcome, Space
from hpo.samplers.replay import Replay
from hpo.samplers.search import new_parameters

BULK = 32  # from this many trials on, one query for all is quicker than two for each


class History:
    """What one process knows of one study.

    A proposal never waits: unfinished trials count as failed. The state from before each such
    guess is kept, and taken up again as soon as one of those trials has finished.
    """

    def __init__(
        self,
        storage: BaseStorage,
        study_id: int,
        declared: Space,
        horizon: int,
        start: Callable[[Space, int], Replay],
    ) -> None:
        self.storage, self.study_id = storage, study_id
        self.horizon = horizon
        self._declared, self._space, self._start = declared, declared, start
        self._outcomes: list[Outcome | None] = []
        self._unfinished: set[int] = set()
        self._replay: Replay | None = None
        self._before_guesses: list[Replay] = []
        self._points: dict[int, dict[str, float]] = {}

    def point(self, number: int) -> dict[str, float]:
        """A trial's coordinate for each parameter known when it first asked."""
        if number not in self._points:
            self._points[number] = self._propose(number)
        return self._points[number]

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
            if not self._unfinished.isdisjoint(batch):
                self._before_guesses.append(replay.fork())
            replay.advance(outcomes)
        self._replay = replay
        return dict(zip(self._space, replay.point(number).tolist(), strict=True))

    def _read(self, number: int) -> int:
        """Catch up with the trials before `number`. Gives the first that changed, or `number`."""
        self._unfinished.update(range(len(self._outcomes), number))
        self._outcomes += [None] * (number - len(self._outcomes))
        stale = number
        for trial in self._fetch(sorted(n for n in self._unfinished if n < number)):
            if not trial.state.is_finished():
                continue
            outcome = Outcome.of(trial)
            if new := new_parameters(outcome, self._space):
                # Sorted, since storages differ in the order that they keep.
                learned = sorted({**self._space, **new}.items())
                self._space = {**self._declared, **dict(learned)}
            self._outcomes[trial.number] = outcome
            self._unfinished.remove(trial.number)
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
