"""Compare hyperparameter optimizers on benchmarks, diagnosis workloads or your own objective."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpo.errors import InputError as InputError
    from hpo.optimizers.base import Optimizer as Optimizer
    from hpo.optimizers.base import Population as Population
    from hpo.optimizers.check import check_optimizer as check_optimizer
    from hpo.optimizers.loop import minimize as minimize
    from hpo.running.driver import run as run
    from hpo.workload import Context as Context
    from hpo.workload import Final as Final
    from hpo.workload import Workload as Workload

# Imported on first use, so that a sampler or `hpo --help` pays for nothing else.
_HOMES = {
    "InputError": "hpo.errors",
    "Optimizer": "hpo.optimizers.base",
    "Population": "hpo.optimizers.base",
    "check_optimizer": "hpo.optimizers.check",
    "minimize": "hpo.optimizers.loop",
    "run": "hpo.running.driver",
    "Context": "hpo.workload",
    "Final": "hpo.workload",
    "Workload": "hpo.workload",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hpo' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value
