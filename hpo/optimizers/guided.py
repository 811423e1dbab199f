"""`guided: true` and `auto`, as optimizers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpo.errors import InputError, at, whole
from hpo.optimizers import registry
from hpo.optimizers.base import Optimizer, Population, Steps, settled
from hpo.optimizers.guide import CANDIDATES, Domain, Guide, Mutation
from hpo.optimizers.kernels import Array
from hpo.optimizers.lshade import LSHADE
from hpo.records import Snapshot
from hpo.settings import build, convert, respelled

MODEL_UP_TO = 2_000  # evaluations. With more, its milliseconds add up and L-SHADE gains on it
MAX_BUDGET = 100_000
GENERATION = 10  # trials from one recorded population to the next, and the best trials in it


@dataclass(frozen=True, kw_only=True)
class Guided(Optimizer):
    """A model of the results so far picks each trial from hundreds that `algorithm` proposes."""

    size: int | None = field(default=GENERATION, init=False)
    algorithm: Optimizer
    parallel: int = 1
    """Trial n is chosen from the results up to n - `parallel`."""

    def resolved_settings(self, budget: int, dim: int | None) -> dict[str, Any]:
        own = self.algorithm.resolved_settings(CANDIDATES, dim)
        return own | {"guided": True, "parallel": self.parallel}

    def start(self, pop: Population, rng: np.random.Generator) -> Steps:
        pop.memory.update(_key=guide_seed(rng), _x=np.empty((0, len(pop.best))), _f=np.empty(0))
        yield from self.iterate(pop, rng)

    def iterate(self, pop: Population, rng: np.random.Generator) -> Steps:
        memory = pop.memory
        guide = Guide(self.algorithm, Domain.continuous(len(pop.best)), memory["_key"])
        for _ in range(GENERATION):
            x, f = memory["_x"], memory["_f"]
            tried = yield guide.propose(len(x), x, f[: settled(len(x), self.parallel)])[None]
            memory.update(_x=np.r_[x, tried.x], _f=np.r_[f, tried.f])
        _, _, pop.x, pop.f, _ = population(memory["_x"], memory["_f"])


def population(x: Array, f: Array) -> Snapshot:
    """What is recorded of a guided search after these trials: the best of them."""
    best = np.argsort(f, kind="stable")[:GENERATION]
    return Snapshot(len(f) // GENERATION - 1, len(f), x[best], f[best], {})


@dataclass(frozen=True)
class Auto:
    """The default: a model picks among mutations of the best trials; L-SHADE above 2,000."""

    parallel: int = 1

    def __post_init__(self) -> None:
        whole("parallel", self.parallel)

    def choose(self, budget: int) -> Optimizer:
        return (
            LSHADE()
            if budget > MODEL_UP_TO
            else Guided(algorithm=Mutation(), parallel=self.parallel)
        )


def is_auto(optimizer: object) -> bool:
    return isinstance(optimizer, str) and optimizer.lower() == "auto"


def resolve(
    optimizer: "str | Optimizer | type[Optimizer]",
    settings: Mapping[str, Any],
    base: Path = Path(),
    parallel: int = 1,
) -> registry.Resolved:
    """Like the registry's, but it also takes `guided` and, with that, `parallel`."""
    rest = respelled(settings, ["guided", "parallel"])
    with at("guided"):
        guided = convert(rest.pop("guided", False), bool)
    if not guided:
        return registry.resolve(optimizer, rest, base)
    window = rest.pop("parallel", parallel)
    found = registry.resolve(optimizer, rest, base)
    with at(found.name):
        wrapped = Guided(algorithm=found.optimizer, parallel=whole("parallel", window))
    return found._replace(optimizer=wrapped)


def for_budget(
    optimizer: "str | Optimizer | type[Optimizer]", settings: Mapping[str, Any], budget: int
) -> Optimizer:
    """Anything that `hpo.minimize` or a sampler can be given."""
    if is_auto(optimizer):
        with at("auto"):
            return build(Auto, settings).choose(budget)
    found = resolve(optimizer, settings).optimizer
    check_budget(found, budget)
    return found


def check_budget(optimizer: Optimizer, budget: int) -> None:
    if isinstance(optimizer, Guided) and budget > MAX_BUDGET:
        raise InputError(
            f"a guided search takes at most {MAX_BUDGET:,} evaluations, as each costs "
            f"milliseconds; got {budget:,}. Leave out `guided`"
        )


def guide_seed(rng: np.random.Generator) -> int:
    """`rng` is fresh from the study's seed, so every driver gets the same."""
    return int(rng.integers(2**63))
