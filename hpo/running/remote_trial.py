"""A real Optuna trial on a worker, answering `suggest_*` with what the driver's search proposed."""

import zlib
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import RandomSampler

from hpo.workload import Params


class _Proposal(RandomSampler):
    def __init__(self, params: Params, space: Mapping[str, BaseDistribution], seed: str) -> None:
        super().__init__()
        self.params, self.space, self.seed = params, space, seed

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        # A value without a distribution is one that the user fixed.
        known = self.space.get(param_name, param_distribution)
        if param_name in self.params and known == param_distribution:
            return self.params[param_name]
        draw = RandomSampler(zlib.crc32(f"{self.seed}/{param_name}".encode()))
        return draw.sample_independent(study, trial, param_name, param_distribution)


class RemoteTrial(optuna.Trial):
    """What the search has not seen yet, or saw with another range, is drawn from the seed."""

    def __init__(
        self, number: int, seed: int, params: Params, space: Mapping[str, BaseDistribution]
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = _Proposal(params, space, f"{seed}/{number}")
        study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.NopPruner())
        super().__init__(study, study.ask()._trial_id)
        self._own_number = number

    @property
    def number(self) -> int:
        return self._own_number
