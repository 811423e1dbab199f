"""Compare hyperparameter optimizers on benchmarks, diagnosis workloads or your own objective."""

from typing import TYPE_CHECKING

from hpo.lazy import getter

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

_HOMES = {
    "InputError": "errors",
    "Optimizer": "optimizers.base",
    "Population": "optimizers.base",
    "check_optimizer": "optimizers.check",
    "minimize": "optimizers.loop",
    "run": "running.driver",
    "Context": "workload",
    "Final": "workload",
    "Workload": "workload",
}
__all__ = list(_HOMES)
__getattr__ = getter(globals(), _HOMES)
