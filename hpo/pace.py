"""The waiting rules: when a trial may be proposed, and which results its proposal sees.

A search never waits. Under a rule that does, its trials do not depend on timing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from hpo.history import History

DEFAULT_PARALLEL = 4  # the size of a window, unless the experiment sets `parallel`


class Pace(ABC):
    @abstractmethod
    def visible(self, number: int) -> int:
        """How many of the study's first trials the proposal of trial `number` sees as finished."""

    def admit(self, number: int, history: History) -> bool:
        """Show the search the results that trial `number` is due. False if it must wait."""
        # Until some parameter is known there is nothing to propose, so trials run one by one.
        stop = self.visible(number) if history.space else number
        if history.settled < stop:
            return False
        history.show_results(stop)
        return True


@dataclass(frozen=True)
class Window(Pace):
    """Trial n waits for the trials up to n - `size`, so that `size` trials can run at once."""

    size: int

    def visible(self, number: int) -> int:
        return max(number - self.size + 1, 0)


@dataclass(frozen=True)
class Batch(Pace):
    """A trial waits for all batches before its own. `start` gives its batch's first number."""

    start: Callable[[int], int]

    def visible(self, number: int) -> int:
        return self.start(number)


@dataclass(frozen=True)
class Free(Window):
    """No trial waits. It sees those results of its window that are there, so timing matters."""

    size: int = 1

    def admit(self, number: int, history: History) -> bool:
        history.show_parameters()
        history.show_results(self.visible(number))
        return True
