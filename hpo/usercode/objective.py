"""The user's function as a workload."""

import inspect
import re
from dataclasses import dataclass
from typing import Any

from hpo.errors import InputError
from hpo.usercode.loading import Source
from hpo.workload import Context, Workload


@dataclass(frozen=True)
class Objective(Workload):
    """A function `loss(params)` or `objective(trial)`. Either may also take `seed` and `report`."""

    takes_trial: bool
    extras: tuple[str, ...]
    """The members of a `Context` that it takes."""

    @classmethod
    def of(cls, source: Source) -> "Objective":
        function = source.load()
        if not callable(function):
            raise InputError(f"{source} is not a function")
        signature = inspect.signature(function)
        extras = tuple(n for n in list(signature.parameters)[1:] if n in ("seed", "report"))
        try:
            signature.bind({}, **dict.fromkeys(extras))
        except TypeError:
            raise InputError(
                f"{source} takes {signature}. It should take one argument: a dict of parameters, "
                "or an Optuna `trial`"
            ) from None
        first = next(iter(signature.parameters.values()))
        annotated = re.search(r"\b(Base)?Trial\b", str(first.annotation))
        return cls(first.name == "trial" or bool(annotated), extras)

    def space(self) -> dict[str, Any]:
        return {}

    def evaluate(self, data: Any, params: Any, context: Context) -> float:
        """Call the function, which the worker passes as `data`. `params` may be an Optuna trial."""
        return data(params, **{name: getattr(context, name) for name in self.extras})
