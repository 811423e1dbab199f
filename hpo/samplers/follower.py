"""Following the user's own Optuna study: its storage feeds a history, and nothing is written."""

from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from hpo.history import History
from hpo.optimizers.base import Optimizer
from hpo.optimizers.guided import Guided
from hpo.pace import Free
from hpo.search.guided import GuidedSearch
from hpo.search.swarm import SwarmSearch
from hpo.trial import Trial

BULK = 32  # from this many trials on, one query for all is quicker than two for each


class Follower:
    """The search that this process runs for one study. Other processes may add trials too."""

    def __init__(
        self,
        storage: BaseStorage,
        study_id: int,
        optimizer: Optimizer,
        history: History,
        budget: int,
        seed: int,
    ) -> None:
        self._storage, self._study_id, self.seed = storage, study_id, seed
        self._optimizer, self._history = optimizer, history
        self._read = 0  # the trials below this number have been fetched at least once
        self._unfinished: set[int] = set()
        self._points: dict[int, dict[str, float]] = {}  # of this process's unfinished trials
        self._start(budget)

    def point(self, number: int) -> dict[str, float]:
        """A trial's coordinate for each parameter that was known when it first asked."""
        if number in self._points:
            return self._points[number]
        history = self._history
        self._catch_up(number)
        self._pace.admit(number, history)
        try:
            params = self.search.propose(number)
        except BaseException:
            self._start(self.search.budget)  # an error or Ctrl-C has left it in mid-step
            raise
        if number >= self._read or number in self._unfinished:
            history.add(Trial(number, params, history.space))
        coordinates = self.search.point(number).tolist() if params else []
        self._points[number] = dict(zip(params, coordinates, strict=True))
        return self._points[number]

    def _start(self, budget: int) -> None:
        optimizer, common = self._optimizer, (self._history, budget, self.seed)
        self.search: GuidedSearch | SwarmSearch
        if isinstance(optimizer, Guided):
            self.search, self._pace = GuidedSearch(optimizer, *common), Free(optimizer.parallel)
        else:
            self.search, self._pace = SwarmSearch(optimizer, *common), Free()

    def _catch_up(self, number: int) -> None:
        """Add to the history what has become of the trials before `number`."""
        self._unfinished.update(range(self._read, number))
        self._read = max(self._read, number)
        for stored in self._fetch(sorted(n for n in self._unfinished if n < number)):
            trial = Trial.from_optuna(stored)
            if trial.finished:
                self._unfinished.remove(trial.number)
                self._points.pop(trial.number, None)
            # Of a running trial of ours, the proposal says more than it has asked for so far.
            if trial.number not in self._points:
                self._history.add(trial)

    def _fetch(self, numbers: list[int]) -> list[FrozenTrial]:
        # From the storage: the study that a Hyperband pruner hands out hides some trials.
        storage, study_id = self._storage, self._study_id
        if len(numbers) >= BULK:
            wanted = set(numbers)
            trials = storage.get_all_trials(study_id, deepcopy=False)
            return [trial for trial in trials if trial.number in wanted]
        ids = (storage.get_trial_id_from_study_id_trial_number(study_id, n) for n in numbers)
        return [storage.get_trial(trial_id) for trial_id in ids]
