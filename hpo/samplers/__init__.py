"""The metaheuristics as Optuna samplers, and every optimizer as a method of an experiment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpo.samplers.built_in import (
        AutoSampler,
        BASSampler,
        DBOSampler,
        DESampler,
        ECWGEOSampler,
        GASampler,
        GEOSampler,
        GWOSampler,
        HBASampler,
        IHBASampler,
        LSHADESampler,
        PSOSampler,
        QPSOSampler,
        SABOSampler,
        WOASampler,
    )
    from hpo.samplers.sampler import MetaheuristicSampler

__all__ = [
    "AutoSampler",
    "BASSampler",
    "DBOSampler",
    "DESampler",
    "ECWGEOSampler",
    "GASampler",
    "GEOSampler",
    "GWOSampler",
    "HBASampler",
    "IHBASampler",
    "LSHADESampler",
    "MetaheuristicSampler",
    "PSOSampler",
    "QPSOSampler",
    "SABOSampler",
    "WOASampler",
]


def __getattr__(name: str) -> Any:
    # On first use, so that reading stored results does not load numba.
    if name not in __all__:
        raise AttributeError(f"module 'hpo.samplers' has no attribute {name!r}")
    home = "sampler" if name == "MetaheuristicSampler" else "built_in"
    return getattr(import_module(f"hpo.samplers.{home}"), name)
