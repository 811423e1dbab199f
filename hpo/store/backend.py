"""What the record of trials needs from the place where Optuna keeps them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

Result = TypeVar("Result")


class Backend(ABC):
    """A journal file or a database."""

    storage: BaseStorage

    @abstractmethod
    def finish(self, trial_id: int, result: FrozenTrial) -> None:
        """Give a waiting trial the state, values and times of its result.

        Optuna's own call would stamp it with the time of storing.
        """

    def attempt(self, action: Callable[[bool], Result]) -> Result:
        """Use the storage. `action` is told whether an earlier try may have done part of it."""
        return action(False)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep out the drivers that the results folder's lock cannot see."""
        yield

    def sync(self) -> None:  # noqa: B027
        """Make what is written last. The driver calls this several times a second."""
