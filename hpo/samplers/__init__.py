"""The metaheuristics as Optuna samplers, and every optimizer as a method of an experiment."""

from typing import TYPE_CHECKING

from hpo.lazy import getter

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
__getattr__ = getter(
    globals(), dict.fromkeys(__all__, "built_in") | {"MetaheuristicSampler": "sampler"}
)
