"""On a deterministic problem, a study evaluates each configuration once."""

from collections import deque
from dataclasses import replace

from optuna.trial import TrialState

from hpo.samplers.method import Outcome, Space
from hpo.workload import Params


class Repeats:
    """A repeat waits for the first trial of its configuration, so timing cannot change who pays."""

    def __init__(self) -> None:
        self._results: dict[str, Outcome] = {}
        self._waiting: dict[str, deque[int]] = {}

    def claim(self, number: int, params: Params) -> Outcome | bool:
        """The result to reuse, or else whether this trial runs now."""
        key = _key(params)
        if result := self._results.get(key):
            return replace(result, number=number, reused=result.number)
        if key in self._waiting:
            self._waiting[key].append(number)
            return False
        if params:  # without any, the worker draws them
            self._waiting[key] = deque()
        return True

    def settle(self, outcome: Outcome, params: Params, offered: Space) -> list[int]:
        """Learn what became of `params`. Gives the trials that waited for it, to claim again."""
        as_proposed = all(
            offered.get(name) == distribution or distribution.single()
            for name, distribution in outcome.distributions.items()
        )
        # A failure may have been a time-out or a full memory, so it is no result.
        if params and as_proposed and outcome.state != TrialState.FAIL:
            self._results.setdefault(_key(params), outcome)
        return list(self._waiting.pop(_key(params), ()))


def _key(params: Params) -> str:
    return repr(sorted(params.items()))
