"""From an entry of an experiment's `optimizers` to its `Method`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optuna.samplers import BaseSampler, CmaEsSampler, GPSampler, TPESampler

from hpo.errors import InputError, at
from hpo.loading import Source
from hpo.optimizers import guided, registry
from hpo.optimizers.base import PARALLEL, Optimizer
from hpo.samplers.designs import QuasiRandom, Random
from hpo.samplers.fixed import Fixed, Untuned
from hpo.samplers.metaheuristic import Automatic, Metaheuristic
from hpo.samplers.method import Method
from hpo.samplers.minion import Minion
from hpo.samplers.optuna_method import OptunaMethod, defaults
from hpo.settings import build, default_settings, summary

_BASELINES: dict[str, tuple[Any, str]] = {
    "random": (Random, "Random search, uniform on each parameter's scale."),
    "qmc": (QuasiRandom, "Quasi-random search: a scrambled Sobol' or Halton sequence."),
    "tpe": (TPESampler, "Optuna's tree-structured Parzen estimator."),
    "gp": (GPSampler, "Optuna's Gaussian-process Bayesian optimization."),
    "cmaes": (CmaEsSampler, "Optuna's CMA-ES. It draws categorical parameters at random."),
    "imode": (Minion, "Improved multi-operator differential evolution (minionpy; CEC2020 only)."),
    "agsk": (Minion, "Adaptive gaining-sharing knowledge algorithm (minionpy; CEC2020 only)."),
    "j2020": (Minion, "Two-population differential evolution (minionpy; CEC2020 only)."),
    "arrde": (Minion, "Restart-refine differential evolution (minionpy; CEC2020 only)."),
    "untuned": (Untuned, "No search: one trial with the workload's default parameters."),
    "fixed": (Fixed, "No search: one trial with the given parameters."),
}


def resolve(name: str, settings: Mapping[str, Any], base: Path = Path()) -> Method:
    """`name` is one of `available()`, `file.py:Class` or an import path, relative to `base`."""
    if guided.is_auto(name):
        with at("auto"):
            return Automatic(build(guided.Auto, {"parallel": PARALLEL, **settings}))
    if (plain := name.lower().replace("-", "")) in _BASELINES:
        with at(plain):
            return _baseline(plain, settings, base)
    offered = registry.available()
    if name in offered or registry.built_in(name):
        source = offered.get(name)
    elif ":" in name or "." in name:
        source = Source.parse(name, base)
    else:
        raise registry.unknown_optimizer(name, ["auto", *offered, *_BASELINES])
    found = source.load() if source else None
    if isinstance(found, BaseSampler):
        raise InputError(f"{name} is one sampler, but each study needs its own. Name its class")
    if source and isinstance(found, type) and issubclass(found, BaseSampler):
        label = name if name in offered else found.__name__
        ours = source.file is None and source.module.partition(".")[0] in ("optuna", "hpo")
        with at(label):
            return OptunaMethod.of(label, found, settings, base, None if ours else source)
    if source and not issubclass(found if isinstance(found, type) else type(found), Optimizer):
        raise InputError(f"{name} is neither an hpo.Optimizer nor an Optuna sampler")
    return Metaheuristic.of(*guided.resolve(name, settings, base, PARALLEL))


def available() -> list[tuple[str, str, dict[str, Any]]]:
    """Each optimizer's name, a line about it, and its settings with their defaults."""
    listed: list[tuple[str, str, dict[str, Any]]]
    listed = [("auto", summary(guided.Auto), {"parallel": PARALLEL})]
    for name, source in registry.available().items():
        try:
            found = source.load()
        except InputError as error:  # someone's broken package must not hide the rest
            listed.append((name, str(error), {}))
        else:
            listed.append((name, summary(found), _defaults(found)))
    return listed + [(name, line, _defaults(kind)) for name, (kind, line) in _BASELINES.items()]


def _baseline(name: str, settings: Mapping[str, Any], base: Path) -> Method:
    kind = _BASELINES[name][0]
    if "guided" in settings:
        raise InputError("only a metaheuristic can be guided. For a model alone, use `auto`")
    if issubclass(kind, BaseSampler):
        return OptunaMethod.of(name, kind, settings, base)
    if settings and not _defaults(kind):
        raise InputError(f"takes no settings; got {next(iter(settings))!r}")
    return Minion(name) if kind is Minion else build(kind, settings, base)


def _defaults(kind: Any) -> dict[str, Any]:
    if isinstance(kind, type) and issubclass(kind, BaseSampler):
        return defaults(kind)
    if kind is Minion:
        return {}
    return default_settings(kind)
