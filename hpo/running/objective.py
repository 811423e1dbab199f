"""The user's function as a workload."""

import inspect
import re
from dataclasses import dataclass
from typing import Any

from hpo.errors import InputError
from hpo.loading import Source
from hpo.workload import Context, Workload


@dataclass(frozen=True)
class Objective(Workload):
    """`loss(params)`, or Optuna's `objective(trial)`. Either may also take the study's `seed`."""

    takes_trial: bool
    takes_seed: bool

    @classmethod
    def of(cls, source: Source) -> "Objective":
        function = source.load()
        if not callable(function):
            raise InputError(f"{source} is not a function")
        signature = inspect.signature(function)
        takes_seed = "seed" in list(signature.parameters)[1:]
        try:
            signature.bind({}, **({"seed": 0} if takes_seed else {}))
        except TypeError:
            raise InputError(
                f"{source} takes {signature}. It should take one argument: a dict of parameters, "
                "or an Optuna `trial`"
            ) from None
        first = next(iter(signature.parameters.values()))
        annotated = re.search(r"\b(Base)?Trial\b", str(first.annotation))
        return cls(first.name == "trial" or bool(annotated), takes_seed)

    def space(self) -> dict[str, Any]:
        return {}

    def evaluate(self, data: Any, params: Any, context: Context) -> float:
        """`data` is the function, as the worker imported it, and `params` may be a trial."""
        return data(params, **({"seed": context.seed} if self.takes_seed else {}))
