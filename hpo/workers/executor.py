"""What the scheduler needs from the place where jobs run."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpo.workers.payload import Payload, WorkerKind


@dataclass
class Job:
    """One call on a worker: a trial, a final fit or a whole benchmark study."""

    payload: Payload
    call: Callable[[Payload], Any]
    done: Callable[[Any, float], None]
    """Gets what the call returned, or a `Failure`, and the seconds that it held a worker."""
    timeout: float | None = None
    kills: int = 0
    lost_nodes: int = 0


@dataclass
class Failure:
    """The result of a job that raised, crashed or timed out."""

    text: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """An error's traceback, without the frames of the code that made the call."""
        summary = traceback.TracebackException.from_exception(error)
        ours = tuple(str(Path(__file__).parents[1] / n) for n in ("running", "workers", "usercode"))
        summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
        return cls("".join(summary.format()).strip())


class Executor(ABC):
    """Runs jobs. Their `done` functions are called from `step`, on the scheduler's thread."""

    @abstractmethod
    def fits(self, kind: WorkerKind) -> bool:
        """Whether there is room for such a worker now."""

    @abstractmethod
    def require(self, kind: WorkerKind, label: str) -> None:
        """Raise HpoError, naming `label`, if such a worker can never start."""

    @abstractmethod
    def put(self, payload: Payload, files: Iterable[Path] = ()) -> Payload:
        """Make a payload's data, its code and these `files` available to the workers."""

    @abstractmethod
    def map(self, payload: Payload, function: Callable[[Any], Any], items: Iterable[Any]) -> Any:
        """The list of a function's results for all items, computed with the payload's code."""

    @abstractmethod
    def room(self, kind: WorkerKind) -> int:
        """How many more jobs for such workers are worth submitting now."""

    @abstractmethod
    def submit(self, job: Job) -> None: ...

    @abstractmethod
    def step(self) -> None:
        """Wait briefly for a job to end, and hand on its result."""

    @property
    @abstractmethod
    def busy(self) -> int:
        """The number of jobs that are running."""

    @property
    @abstractmethod
    def empty(self) -> bool:
        """Whether every submitted job is done."""

    def release(self, kind: WorkerKind) -> None:  # noqa: B027
        """Give back the resources of such workers that have nothing to do."""
