"""A real Optuna trial on a worker, answering `suggest_*` with what the driver's search proposed."""

import re
import warnings
import zlib
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial

from hpo.errors import InputError
from hpo.running.manifest import plain
from hpo.samplers.method import Outcome, Space
from hpo.workload import Direction, Params


class Judge(NamedTuple):
    """What a worker needs to decide about one trial."""

    pruner: optuna.pruners.BasePruner
    direction: Direction
    peers: list[Outcome]
    """The latest complete and pruned trials among those that it may know of."""


class RemoteTrial(optuna.Trial):
    """`learned` is what the search knows of a space that the objective defines as it runs.

    What it has not seen yet, or saw with another range, is drawn from the seed. Without it,
    `params` are the user's own: they replace the objective's ranges, and must all be there.
    """

    def __init__(
        self,
        number: int,
        seed: int,
        params: Params,
        learned: Space | None,
        judge: Judge | None = None,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        warnings.filterwarnings("ignore", "Choices for a categorical distribution")
        sampler = _Proposal(params, learned, f"{seed}/{number}")
        pruner, direction, peers = judge or (optuna.pruners.NopPruner(), "minimize", [])
        storage = optuna.storages.InMemoryStorage()
        # Hyperband's brackets follow from the study's name and the trials' numbers.
        study = optuna.create_study(
            storage=storage,
            sampler=sampler,
            pruner=pruner,
            study_name=str(seed),
            direction=direction,
        )
        for peer in peers:
            stored = storage.get_trial(storage.create_new_trial(study._study_id, _frozen(peer)))
            stored.number = peer.number  # this storage hands out its own copy
        super().__init__(study, study.ask()._trial_id)
        storage.get_trial(self._trial_id).number = self._cached_frozen_trial.number = number

    def report_or_stop(self, step: int, value: float) -> None:
        self.report(value, step)
        if self.should_prune():
            raise optuna.TrialPruned

    def reported(self) -> tuple[dict[int, float], dict[str, Any]]:
        """Its `progress` and `marks`."""
        stored = self.storage.get_trial(self._trial_id)
        return stored.intermediate_values, stored.system_attrs

    def suggested(self) -> tuple[Params, Space]:
        """The parameters that the objective asked for, in a form that any storage can hold."""
        params, space = {}, {}
        for name, asked in self.distributions.items():
            value, space[name] = self.params[name], _storable(asked)
            params[name] = value if space[name] is asked else _same(value, asked, space[name])
        return params, space

    def storable_attrs(self) -> dict[str, Any]:
        attrs = {}
        for key, value in self.user_attrs.items():
            try:
                attrs[str(key)] = plain(value)
            except (TypeError, ValueError):
                attrs[str(key)] = str(value)
        return attrs


class _Proposal(RandomSampler):
    def __init__(self, params: Params, learned: Space | None, seed: str) -> None:
        super().__init__()
        self.params, self.learned, self.seed = params, learned, seed

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        name, asked, stored = param_name, param_distribution, _storable(param_distribution)
        # A value without a distribution is a constant of the experiment file.
        if name in self.params and (self.learned or {}).get(name, stored) == stored:
            value = self.params[name]
            if isinstance(asked, IntDistribution) and value % 1:
                raise InputError(f"{name} is an integer here, but got {value}. Add `type: int`")
            return value if stored is asked else _same(value, stored, asked)
        if self.learned is None:
            given = ", ".join(self.params) or "none"
            raise InputError(f"the objective asks for {name!r}; the experiment gives {given}")
        draw = RandomSampler(zlib.crc32(f"{self.seed}/{name}".encode()))
        return draw.sample_independent(study, trial, name, asked)


def _frozen(peer: Outcome) -> FrozenTrial:
    return optuna.create_trial(
        state=peer.state,
        value=peer.value,
        intermediate_values=dict(peer.progress),
        system_attrs=dict(peer.marks),
    )


def _same(choice: Any, among: BaseDistribution, other: BaseDistribution) -> Any:
    return other.to_external_repr(among.to_internal_repr(choice))


def _storable(distribution: BaseDistribution) -> BaseDistribution:
    """Choices such as tuples and classes go by their text, since JSON would change them."""
    if not isinstance(distribution, CategoricalDistribution):
        return distribution
    choices: list[Any] = []
    for choice in distribution.choices:
        plain_choice: Any = choice.item() if isinstance(choice, np.generic) else choice
        if not isinstance(plain_choice, str | int | float | None):
            text = re.sub(r" at 0x\w+", "", getattr(choice, "__qualname__", repr(choice)))
            plain_choice = f"{text} #{len(choices)}" if text in choices else text
        choices.append(plain_choice)
    return CategoricalDistribution(choices)
