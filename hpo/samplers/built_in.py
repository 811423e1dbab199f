"""A sampler class for each built-in optimizer. `MetaheuristicSampler` describes the arguments."""

from hpo.samplers.sampler import BuiltInSampler


class AutoSampler(BuiltInSampler):
    """The best that we have for `n_trials`: a model of the results or, above 2,000, L-SHADE."""

    optimizer_name = "auto"


class IHBASampler(BuiltInSampler):
    """The improved honey badger algorithm."""

    optimizer_name = "ihba"


class BASSampler(BuiltInSampler):
    """Beetle antennae search."""

    optimizer_name = "bas"


class ECWGEOSampler(BuiltInSampler):
    """Golden eagle optimization with chaos and a predation step."""

    optimizer_name = "ecwgeo"


class DBOSampler(BuiltInSampler):
    """The dung beetle optimizer."""

    optimizer_name = "dbo"


class HBASampler(BuiltInSampler):
    """The honey badger algorithm."""

    optimizer_name = "hba"


class GEOSampler(BuiltInSampler):
    """The golden eagle optimizer."""

    optimizer_name = "geo"


class PSOSampler(BuiltInSampler):
    """Particle swarm optimization."""

    optimizer_name = "pso"


class QPSOSampler(BuiltInSampler):
    """Quantum-behaved particle swarm optimization."""

    optimizer_name = "qpso"


class WOASampler(BuiltInSampler):
    """The whale optimization algorithm."""

    optimizer_name = "woa"


class GWOSampler(BuiltInSampler):
    """The grey wolf optimizer."""

    optimizer_name = "gwo"


class SABOSampler(BuiltInSampler):
    """The subtraction-average-based optimizer."""

    optimizer_name = "sabo"


class GASampler(BuiltInSampler):
    """A genetic algorithm."""

    optimizer_name = "ga"


class DESampler(BuiltInSampler):
    """Differential evolution."""

    optimizer_name = "de"


class LSHADESampler(BuiltInSampler):
    """L-SHADE: adaptive differential evolution with a shrinking population."""

    optimizer_name = "lshade"
