"""The user's function as a workload."""

import inspect
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from hpo.errors import InputError
from hpo.usercode import fingerprint, live_code
from hpo.usercode.loading import Source
from hpo.workload import Context, Workload

_USES_STUDY = re.compile(rb"\.study\b(?!\.(direction|study_name))")


@dataclass(frozen=True)
class Objective(Workload):
    """A function `loss(params)` or `objective(trial)`. Either may also take `seed` and `report`."""

    takes_trial: bool
    extras: tuple[str, ...]
    """The members of a `Context` that it takes."""
    uses_study: bool
    """Whether its code may look at the earlier trials of `trial.study`, or stop that."""
    function: Any = field(repr=False)
    """The function itself, if workers cannot import it."""

    @classmethod
    def of(cls, function: Any, source: Source | None) -> "Objective":
        name = source or live_code.name_of(function)
        if not callable(function):
            raise InputError(f"{name} is not a function")
        signature = inspect.signature(function)
        extras = tuple(n for n in list(signature.parameters)[1:] if n in ("seed", "report"))
        try:
            signature.bind({}, **dict.fromkeys(extras))
        except TypeError:
            raise InputError(
                f"{name} takes {signature}. It should take one argument: a dict of parameters, "
                "or an Optuna `trial`"
            ) from None
        first = next(iter(signature.parameters.values()))
        annotated = re.search(r"\b(Base)?Trial\b", str(first.annotation))
        takes_trial = first.name == "trial" or bool(annotated)
        if source:
            texts = (file.read_bytes() for file in fingerprint.code_files(source))
            return cls(
                takes_trial, extras, takes_trial and any(map(_USES_STUDY.search, texts)), None
            )
        try:
            cloudpickle.dumps(function, protocol=5, buffer_callback=lambda array: None)
        except Exception as error:
            raise InputError(
                f"{name} cannot be sent to workers: {error}. Create that object inside the function"
            ) from None
        uses_study = takes_trial and "study" in live_code.names_used(function)
        return cls(takes_trial, extras, uses_study, function)

    def space(self) -> dict[str, Any]:
        return {}

    def evaluate(self, data: Any, params: Any, context: Context) -> Any:
        """Call the function, or `data` if a worker imported it. `params` may be a trial."""
        function = data if self.function is None else self.function
        return function(params, **{name: getattr(context, name) for name in self.extras})


def locate(given: Any, base: Path) -> tuple[Any, Source | None]:
    """The function that a name or an object stands for, and where workers can import it from."""
    if isinstance(given, str):
        source = Source.parse(given, base)
        return source.load(), None if source.module == "__main__" else source
    module, name = sys.modules.get(given.__module__), getattr(given, "__qualname__", "")
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not given:
        return given, None
    source = Source.parse(f"{module.__name__}:{name}", base)
    return (given, source) if source.file else (given, None)
