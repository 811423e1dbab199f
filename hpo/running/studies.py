"""A study under way: it hands out jobs, and stores what comes back."""

import math
from abc import ABC, abstractmethod
from functools import partial

from hpo.records import Record, Study, Trace
from hpo.running import calls, study_files
from hpo.running.calls import Failure
from hpo.running.experiment import Pairing
from hpo.running.pool import Job
from hpo.running.problems import BenchmarkProblem
from hpo.running.progress import Progress
from hpo.running.shipping import Kit
from hpo.running.store import Store
from hpo.samplers.traces import tabulate


class Run(ABC):
    def __init__(
        self, study: Study, pairing: Pairing, kit: Kit, store: Store, progress: Progress
    ) -> None:
        self.study, self.pairing, self.kit = study, pairing, kit
        self.store, self.progress = store, progress
        self.over = False
        self.rounds_left = math.inf
        """How many trials it must still run one after the other. Benchmarks simply go first."""

    @abstractmethod
    def next_job(self) -> Job | None:
        """None while it waits for results."""

    def checkpoint(self) -> None:  # noqa: B027
        """Store the populations so far, if that is due."""

    def _end(self, files: study_files.Files) -> None:
        self.store.save(self.study, files)
        self.over = True
        self.progress.study_ended()


class BenchmarkRun(Run):
    """One job, in which the whole search runs."""

    _sent = False

    def next_job(self) -> Job | None:
        if self._sent:
            return None
        self._sent, problem = True, self.pairing.problem
        assert isinstance(problem, BenchmarkProblem)
        call = partial(calls.solve, self.study, problem.benchmark, self.pairing.keep_all)
        return Job(self.kit, call, self._solved)

    def _solved(self, result: study_files.Files | Failure, seconds: float) -> None:
        if isinstance(result, Failure):
            trace = Trace(tabulate([])[0])
            result = study_files.encode(Record(self.study, trace, error=result.text))
        self.progress.job_ended(self.study, seconds)
        self._end(result)
