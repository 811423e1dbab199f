"""A real Optuna trial on a worker, answering `suggest_*` with what the driver's search proposed."""

import re
import warnings
import zlib
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import RandomSampler

from hpo.errors import InputError
from hpo.running.manifest import plain
from hpo.samplers.method import Space
from hpo.workload import Params


class RemoteTrial(optuna.Trial):
    """`learned` is what the search knows of a space that the objective defines as it runs.

    What it has not seen yet, or saw with another range, is drawn from the seed. Without it,
    `params` are the user's own: they replace the objective's ranges, and must all be there.
    """

    def __init__(self, number: int, seed: int, params: Params, learned: Space | None) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        warnings.filterwarnings("ignore", "Choices for a categorical distribution")
        sampler = _Proposal(params, learned, f"{seed}/{number}")
        study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.NopPruner())
        super().__init__(study, study.ask()._trial_id)
        self._own_number = number

    @property
    def number(self) -> int:
        return self._own_number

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
