"""Any metaheuristic as a sampler in anyone's Optuna study."""

import hashlib
import random
import threading
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from hpo.errors import InputError, whole
from hpo.goal import Goal
from hpo.history import History
from hpo.optimizers.base import Optimizer
from hpo.optimizers.guided import for_budget
from hpo.optuna_internals import id_of, storage_of
from hpo.samplers.follower import Follower
from hpo.search import cube, names
from hpo.trial import Space


class MetaheuristicSampler(BaseSampler):
    """An Optuna sampler that runs `optimizer`: a name, `file.py:Class` or an object.

    Trial n of the study is the algorithm's evaluation n.

    `n_trials` is the total that the study will have, over all processes and restarts; the
    algorithms' schedules need it. Without `search_space`, parameters are learned from finished
    trials. Without `seed`, each study has its own, the same in every process. Other keywords are
    the optimizer's settings, such as `size` or `guided`.
    """

    def __init__(
        self,
        optimizer: str | Optimizer | type[Optimizer],
        *,
        n_trials: int,
        seed: int | None = None,
        search_space: Space | None = None,
        **settings: Any,
    ) -> None:
        self.n_trials = whole("n_trials", n_trials, 1)
        self.optimizer = for_budget(names.configure(names.find(optimizer), settings), self.n_trials)
        self.seed = None if seed is None else whole("seed", seed, 0)
        self.search_space = _checked({} if search_space is None else search_space)
        self._lock = threading.Lock()
        self._following: tuple[object, Follower] | None = None  # with what identifies its study

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_following": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def reseed_rng(self) -> None:
        """Optuna calls this for threads. Their trials differ by number, so the seed can stay."""

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        # A trial's point is chosen jointly, but decoded in the range of each `suggest` call.
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        _require_one_objective(study)
        return {
            name: self.sample_independent(study, trial, name, distribution)
            for name, distribution in search_space.items()
        }

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        _require_one_objective(study)
        if (declared := self.search_space.get(param_name)) and declared != param_distribution:
            raise InputError(
                f"{param_name!r} is {declared} in search_space, but the objective asks for "
                f"{param_distribution}. Make them equal, or leave it out of search_space"
            )
        with self._lock:
            follower = self._follow(study)
            before = follower.search.budget
            coordinate = follower.point(trial.number).get(param_name)
        if (budget := follower.search.budget) > before:
            warnings.warn(
                f"trial {trial.number} is past n_trials={self.n_trials}, so the search goes on as "
                f"if it had been {budget}. Pass the study's total as n_trials",
                stacklevel=2,
            )
        if coordinate is None:
            draws = random.Random(f"{follower.seed}/{trial.number}/{param_name}")
            coordinate = draws.uniform(-1, 1)
        return cube.decode(param_distribution, coordinate)

    def _follow(self, study: Study) -> Follower:
        """The follower of this study. Another study starts afresh."""
        place = study.study_name, storage_of(study), id_of(study)
        if self._following is None or self._following[0] != place:
            goal = Goal("maximize" if study.direction == StudyDirection.MAXIMIZE else "minimize")
            history = History(goal, self.search_space, learns=True)
            seed = _own_seed(study) if self.seed is None else self.seed
            follower = Follower(*place[1:], self.optimizer, history, self.n_trials, seed)
            self._following = place, follower
        return self._following[1]


class BuiltInSampler(MetaheuristicSampler):
    """A `MetaheuristicSampler` of the built-in optimizer that the subclass is named after."""

    optimizer_name: ClassVar[str]

    def __init__(
        self,
        *,
        n_trials: int,
        seed: int | None = None,
        search_space: Space | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(
            self.optimizer_name, n_trials=n_trials, seed=seed, search_space=search_space, **settings
        )


def _own_seed(study: Study) -> int:
    """A seed that is unpredictable, yet the same for every process that works on the study."""
    storage = storage_of(study)
    first = storage.get_trial(storage.get_trial_id_from_study_id_trial_number(id_of(study), 0))
    digest = hashlib.sha256(f"{study.study_name}/{first.datetime_start}".encode()).digest()
    return int.from_bytes(digest[:8])


def _require_one_objective(study: Study) -> None:
    if len(study.directions) > 1:
        raise InputError(
            f"a metaheuristic optimizes one objective, and this study has {len(study.directions)}. "
            "For several, use Optuna's NSGAIISampler or TPESampler"
        )


def _checked(space: object) -> Space:
    if isinstance(space, Mapping) and all(isinstance(d, BaseDistribution) for d in space.values()):
        return dict(space)
    raise InputError(
        "search_space maps names to Optuna distributions, such as {'x': FloatDistribution(-5, 5)}"
    )
