"""A real Optuna trial on a worker, answering `suggest_*` with what the driver's search proposed."""

import re
import warnings
import zlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial, TrialState

from hpo.errors import InputError, refuse_constraints
from hpo.optuna_internals import editable, id_of, renumber
from hpo.store.manifest import plain
from hpo.trial import Space, Trial
from hpo.workload import Params

if TYPE_CHECKING:
    from hpo.search.pruning import PrunerView


class OptunaTrial(optuna.Trial):
    """What an `objective(trial)` gets, in a private study that holds only the pruner's peers.

    With `by_run`, a parameter that was not proposed, or in another range, is drawn from the seed.
    Without it, the proposed values replace the objective's ranges, and must all be there.
    """

    def __init__(
        self, proposal: Trial, seed: int, by_run: bool, pruning: "PrunerView | None" = None
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        warnings.filterwarnings("ignore", "Choices for a categorical distribution")
        learned = proposal.distributions if by_run else None
        pruner, direction, peers = pruning or (optuna.pruners.NopPruner(), "minimize", [])
        storage = optuna.storages.InMemoryStorage()
        # Hyperband's brackets follow from the study's name and the trials' numbers.
        study = optuna.create_study(
            storage=storage,
            sampler=_Proposal(proposal.params, learned, f"{seed}/{proposal.number}"),
            pruner=pruner,
            study_name=str(seed),
            direction=direction,
        )
        for peer in peers:
            peer_id = storage.create_new_trial(id_of(study), _frozen(peer))
            editable(storage, peer_id).number = peer.number
        own_id = storage.create_new_trial(id_of(study))
        super().__init__(study, own_id)
        editable(storage, own_id).number = proposal.number
        renumber(self, proposal.number)
        self._own_id, self._by_run = own_id, by_run

    def report_or_stop(self, step: int, value: float) -> None:
        self.report(value, step)
        if self.should_prune():
            raise optuna.TrialPruned

    def added_to(self, trial: Trial) -> Trial:
        """`trial` with all that the objective asked for, reported and set, in a storable form."""
        refuse_constraints(self.constraints)
        if self._by_run:
            params, space = {}, {}
            for name, asked in self.distributions.items():
                value, space[name] = self.params[name], _storable(asked)
                params[name] = value if space[name] is asked else _same(value, asked, space[name])
            trial = replace(trial, params=params, distributions=space)
        stored = self.storage.get_trial(self._own_id)
        attrs = {str(key): _plain_or_text(value) for key, value in self.user_attrs.items()}
        reports, state = stored.intermediate_values, stored.system_attrs
        return replace(trial, reports=reports, pruner_state=state, attrs=attrs)


class _Proposal(RandomSampler):
    """A sampler that answers with the proposed parameters."""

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


def _plain_or_text(value: Any) -> Any:
    try:
        return plain(value)
    except (TypeError, ValueError):
        return str(value)


def _frozen(peer: Trial) -> FrozenTrial:
    return optuna.create_trial(
        state=TrialState[peer.state],
        value=peer.value,
        intermediate_values=dict(peer.reports),
        system_attrs=dict(peer.pruner_state),
    )


def _same(choice: Any, among: BaseDistribution, other: BaseDistribution) -> Any:
    return other.to_external_repr(among.to_internal_repr(choice))


def _storable(distribution: BaseDistribution) -> BaseDistribution:
    """A distribution whose choices survive JSON: tuples, classes and the like become text."""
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
