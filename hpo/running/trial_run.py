"""A study whose trials go to workers one by one."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState

from hpo.optimizers.base import settled
from hpo.records import Record, Trace
from hpo.running import calls, reads, study_files
from hpo.running.calls import Evaluated, Failure, Fitted
from hpo.running.pool import Job
from hpo.running.problems import TrialProblem
from hpo.running.repeats import Repeats
from hpo.running.studies import Run
from hpo.samplers.method import Outcome, Space
from hpo.workload import Params

_CHECKPOINT_SECONDS = 20.0


@dataclass
class Probation:
    """Until a problem's first trial succeeds, its failures are held back from the record.

    So a run that stops on a mistake leaves nothing to clear away once the mistake is fixed.
    """

    limit: int
    passed: bool = False
    running: int = 0
    errors: list[str] = field(default_factory=list)
    points: set[str] = field(default_factory=set)
    held: list[Callable[[], None]] = field(default_factory=list)

    @property
    def closed(self) -> bool:
        """No more trials start. Those running may be slow because they are the sound ones."""
        # Optimizers with one seed start from the same points, but a small space has few.
        enough = len(self.points) >= self.limit or len(self.errors) >= 5 * self.limit
        return enough and not self.passed

    def admit(self, params: Params, error: str | None, record: Callable[[], None]) -> None:
        self.held.append(record)
        if error is None:
            self.passed = True
        elif not self.passed:
            self.errors.append(f"{params}\n{error}")
            self.points.add(repr(params or len(self.errors)))
        while self.passed and self.held:
            self.held.pop(0)()


class TrialRun(Run):
    """A job per trial, then one for the final fit."""

    def __init__(self, probation: Probation, *args: Any) -> None:
        super().__init__(*args)
        problem, study = self.pairing.problem, self.study
        assert isinstance(problem, TrialProblem)
        self.problem, self.probation, self.direction = problem, probation, problem.info.direction
        self._search = self.pairing.method.search(
            problem.space, self.direction, study.budget, study.seed
        )
        self._stored = list(self.store.storage.trials(study))
        self._open: dict[int, tuple[Params, Space]] = {}  # asked for, and not yet recorded
        self._runnable: deque[int] = deque()
        self._repeats = Repeats() if problem.deterministic else None
        self._by_run = problem.space is None and not study.reference
        self._asked = self._recorded = 0
        self._waiting = False
        self._width = self._guarded(lambda: self.pairing.width)
        self.rounds_left = (study.budget - len(self._stored)) / (self._width or 1)
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_SECONDS

    def next_job(self) -> Job | None:
        if self._waiting or self.over or self.probation.closed:
            return None
        job = self._next_trial()
        self._waiting = job is None
        if job or self.over or self._recorded < self.study.budget:
            return job
        self._waiting = True
        return self._final_fit()

    def _guarded(self, step: Callable[[], Any]) -> Any:
        """An optimizer that raises ends its own study. Only its calls belong in `step`."""
        try:
            return step()
        except Exception as error:
            record = self.store.record(self.study, benchmark=False)
            self._end(study_files.encode(replace(record, error=Failure.of(error).text)))
            return None

    def _next_trial(self) -> Job | None:
        while not self._runnable and not self.over and (asked := self._ask()):
            self._take(*asked)
        if not self._runnable or self.over:
            return None
        number, pruning = self._runnable.popleft(), self.pairing.pruning
        params, space = self._open[number]
        self.probation.running += 1
        learned = space if self._by_run else None
        judge = pruning.judge(number, self.direction, self._search.outcomes) if pruning else None
        given = self.problem.constants | params
        call = partial(calls.evaluate, self.study.seed, number, given, learned, judge)
        return Job(self.kit, call, partial(self._evaluated, number), self.problem.options.timeout)

    def _ask(self) -> tuple[int, Params, Space] | None:
        pruning = self.pairing.pruning
        if pruning and len(self._search.outcomes) < settled(self._asked, pruning.parallel):
            return None
        return self._guarded(self._search.ask)

    def _take(self, number: int, params: Params, space: Space) -> None:
        self._asked = number + 1
        if self.study.reference:
            params = self.problem.constants | params
            space = {name: CategoricalDistribution([value]) for name, value in params.items()}
        if number < len(self._stored):
            stored = self._stored[number]
            known = (stored.params, stored.distributions) if stored.params else (params, space)
            if stored.state.is_finished():
                self._recorded += 1
                # A stored trial lacks the inactive parameters of its proposal.
                self._tell(Outcome.of(stored), *((params, space) if self._by_run else known))
                return
            params, space = known
        self._open[number] = params, space
        self.rounds_left = (self.study.budget - number - 1) / self._width
        self._route(number)

    def _route(self, number: int) -> None:
        """Queue a trial, unless it repeats an earlier one."""
        claim = self._repeats.claim(number, self._open[number][0]) if self._repeats else True
        if isinstance(claim, Outcome):
            assert claim.reused is not None
            first = self.store.storage.trial(self.study, claim.reused)
            self._ended(claim, Evaluated(user_attrs=first.user_attrs))
        elif claim:
            self._runnable.append(number)

    def _evaluated(self, number: int, result: Evaluated | Failure, seconds: float) -> None:
        self.probation.running -= 1
        if isinstance(result, Failure):
            result = Evaluated(error=result.text, started=time.time() - seconds, seconds=seconds)
        used = result.suggested or self._open[number]
        outcome = Outcome(number, TrialState[result.state], result.value, *used, *result.reported)
        if self.pairing.pruning and outcome.state == TrialState.COMPLETE and not outcome.progress:
            self.progress.say_once(f"{self.study.problem} reports no progress, so none is pruned.")
        self._note_files(result.touched)
        self._ended(outcome, result, seconds)

    def _ended(self, outcome: Outcome, result: Evaluated, seconds: float = 0.0) -> None:
        proposal = self._open[outcome.number]
        self.progress.job_ended(self.study, seconds, result.error)
        self.probation.admit(outcome.params, result.error, partial(self._record, outcome, result))
        self._tell(outcome, *proposal)
        self._waiting = False

    def _tell(self, outcome: Outcome, params: Params, space: Space) -> None:
        if not self.over:
            self._guarded(partial(self._search.tell, outcome))
        if self._repeats and not self.over:
            for number in self._repeats.settle(outcome, params, space):
                self._route(number)

    def _record(self, outcome: Outcome, result: Evaluated) -> None:
        storage = self.store.storage
        for number in range(storage.count(self.study), outcome.number):
            known = ({}, {}) if self.problem.space is None else self._open[number]
            storage.reserve(self.study, self.direction, *known)
        ours = {"started": result.started, "seconds": result.seconds, "error": result.error}
        storage.record(self.study, self.direction, outcome, result.user_attrs | {"hpo": ours})
        storage.keep_reads(self.study, self.store.manifest.reads.get(self.problem.info.name, {}))
        del self._open[outcome.number]
        self._recorded += 1
        self._waiting = False

    def _note_files(self, touched: reads.Touched) -> None:
        manifest, problem = self.store.manifest, self.problem
        if not problem.files and reads.note(manifest, problem.info.name, problem.folder, touched):
            self.store.save_manifest()

    def _trace(self) -> Trace | None:
        """A metaheuristic digests its last batch only here, so this too can raise."""
        return self._guarded(self._search.trace)

    def _final_fit(self) -> Job | None:
        if not (trace := self._trace()):
            return None
        record = Record(self.study, trace, finished=True)
        best = record.best(self.direction)
        if best is None or not self.problem.has_final_fit:
            self._end(study_files.encode(record))
            return None
        params = self.problem.constants | self.store.storage.trials(self.study)[best].params
        call = partial(calls.finish, self.study.seed, params)
        return Job(self.kit, call, partial(self._fitted, record))

    def _fitted(self, record: Record, result: Fitted | Failure, seconds: float) -> None:
        self.progress.job_ended(self.study, seconds, final=True)
        if isinstance(result, Failure):
            self._end(study_files.encode(replace(record, error=result.text)))
        else:
            record = replace(record, metrics=result.metrics, diagnostics=result.diagnostics)
            self._end(result.files | study_files.encode(record))

    def checkpoint(self) -> None:
        started = time.monotonic()
        if self.over or not self._recorded or started < self._next_checkpoint:
            return
        if trace := self._trace():
            self.store.save(self.study, study_files.encode(Record(self.study, trace)))
        # The cost grows with the study, so the interval does too.
        cost = time.monotonic() - started
        self._next_checkpoint = started + max(_CHECKPOINT_SECONDS, 2000 * cost)
