"""A study whose trials go to workers one by one."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from optuna.distributions import CategoricalDistribution

from hpo import passwords
from hpo.experiment.file import Experiment
from hpo.experiment.problems import TrialProblem
from hpo.payload import Failure, Payload
from hpo.records import Record, Study
from hpo.running import early_failures
from hpo.running.kept_files import KeptFiles
from hpo.running.progress import Progress
from hpo.running.repeats import Repeats
from hpo.running.study_run import StudyRun
from hpo.running.trial_jobs import TrialJobs
from hpo.running.used_files import UsedFiles
from hpo.search.pruning import Pruning
from hpo.store import study_files
from hpo.store.folder import Store
from hpo.trial import Trial
from hpo.usercode import reads
from hpo.workers import calls
from hpo.workers.executor import Job

_CHECKPOINT_SECONDS = 20.0


class TrialRun(StudyRun):
    """Hands out a job per trial, then one for the final fit. Stored trials are only replayed."""

    def __init__(
        self,
        study: Study,
        payload: Payload,
        store: Store,
        progress: Progress,
        experiment: Experiment,
        unproven: dict[str, early_failures.Held],
        used_files: UsedFiles,
    ) -> None:
        super().__init__(study, payload, store, progress)
        problem = experiment.problems[study.problem]
        assert isinstance(problem, TrialProblem)
        self._problem, self._unproven, self._used_files = problem, unproven, used_files
        goal, most = problem.info.goal, problem.keep_files
        self._history = problem.history()
        self._kept = None if most is None else KeptFiles(store.folder, goal, most)
        self._window = experiment.window(study)
        self._early: dict[int, tuple[Trial, float]] = {}  # results that wait for their turn
        self._stopped = False
        pruning = Pruning(study.pruning) if study.pruning else None
        self._jobs = TrialJobs(study, problem, payload, store, self._window, pruning)
        self._cleaned: set[int] = set()  # the trials that were given a clean start
        self._repeats = Repeats() if problem.deterministic else None
        self._stored = store.trials(study)
        self._open: dict[int, Trial] = {}  # proposed, and not yet stored
        self._ready: deque[Trial] = deque()
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_SECONDS
        with self._optimizer_errors():
            method = experiment.methods[study.optimizer]
            self._search, self._pace = method.start(self._history, study.budget, study.seed)
            self._width = experiment.width(study)
            self.rounds_left = (study.budget - len(self._stored)) / self._width

    def next_job(self) -> Job | None:
        held = self._unproven.get(self.study.problem)
        if held and early_failures.too_many(held, self._problem.give_up_after):
            return None
        while not (self.over or self._stopped) and (self._ready or self._ask()):
            if not self._ready:
                continue
            proposal = self._ready.popleft()
            again = proposal.number in self._cleaned
            trial = self._repeats.claim(proposal) if self._repeats and not again else proposal
            if trial and trial.finished:
                self._ended(trial, 0.0)
            elif trial:
                self.running += 1
                job = self._jobs.trial(proposal, self._history.trials)
                job.done = partial(self._evaluated, proposal)
                return job
        if self.over or self.running or self._open:
            return None
        ended = self._stopped or self._history.settled == self._search.budget
        return self._final_fit() if ended else None

    def checkpoint(self) -> None:
        started = time.monotonic()
        none_stored = len(self._open) == len(self._history.trials)
        if self.over or none_stored or started < self._next_checkpoint:
            return
        if record := self._record():
            self.store.save(self.study, study_files.encode(record))
        # The cost grows with the study, so the interval does too.
        cost = time.monotonic() - started
        self._next_checkpoint = started + max(_CHECKPOINT_SECONDS, 2000 * cost)

    @contextmanager
    def _optimizer_errors(self) -> Iterator[None]:
        """End this study alone if its optimizer raises. Only calls of that belong inside."""
        try:
            yield
        except Exception as error:
            record = replace(self.store.record(self.study), error=Failure.of(error).text)
            self._end(study_files.encode(record))

    def _ask(self) -> bool:
        """Take the search's next proposal: replay it if it is stored, or else make it ready."""
        number, proposal = len(self._history.trials), None
        if self._window and self._history.settled < self._window.visible(number):
            return False
        with self._optimizer_errors():
            proposal = self._search.ask(self._pace)
        if proposal is None:
            return False
        if self.study.reference:
            params = self._problem.fixed(proposal.params)
            space = {name: CategoricalDistribution([value]) for name, value in params.items()}
            proposal = Trial(number, params, space)
        stored = self._stored[number] if number < len(self._stored) else None
        # Where the objective defines the space, a stored trial lacks its inactive parameters.
        if stored and stored.params and not self._jobs.by_run:
            proposal = Trial(number, stored.params, stored.distributions)
        if stored and stored.finished:
            self._tell(proposal, stored)
            if self._kept:
                self._kept.add(stored)
        else:
            self._open[number] = proposal
            self._ready.append(proposal)
            self.rounds_left = (self.study.budget - number - 1) / self._width
        return True

    def _evaluated(
        self, proposal: Trial, result: tuple[Trial, reads.Touched] | Failure, seconds: float
    ) -> None:
        self.running -= 1
        if isinstance(result, Failure):
            self._ended(self._jobs.result(proposal, result, seconds), seconds)
            return
        trial, touched = result
        number = trial.number
        self._used_files.note(touched, self._jobs.folder(number))
        if trial.error and number not in self._cleaned and self._jobs.was_restarted(number):
            # The earlier attempt may have ended halfway through writing a checkpoint.
            self._jobs.delete_files(number)
            self._cleaned.add(number)
            self._ready.append(proposal)
            return
        if self._jobs.pruning and trial.state == "COMPLETE" and not trial.reports:
            self.progress.say_once(f"{self.study.problem} reports no progress, so none is pruned.")
        self._ended(self._jobs.result(proposal, trial, seconds), seconds)

    def _ended(self, trial: Trial, seconds: float) -> None:
        """Take in a result. Where a trial may stop the study, results are taken in their order."""
        if not self._problem.uses_study:
            self._accept(trial, seconds)
            return
        self._early[trial.number] = trial, seconds
        while not self._stopped and self._history.settled in self._early:
            self._accept(*self._early.pop(self._history.settled))
        if self._stopped and not self.running:  # the later trials are no part of the study
            for number in [number for number in self._open if number >= self._history.settled]:
                del self._open[number]
                self._jobs.delete_files(number)

    def _accept(self, trial: Trial, seconds: float) -> None:
        proposal = self._open[trial.number]
        self.progress.job_ended(self.study, seconds, trial.error)
        early_failures.store_or_hold(self._unproven, self.study.problem, trial, self._store)
        self._tell(proposal, trial)

    def _tell(self, proposal: Trial, trial: Trial) -> None:
        self._search.tell(trial)
        self._stopped |= trial.stops
        if self._repeats:
            self._ready += self._repeats.settle(proposal, trial)

    def _store(self, trial: Trial) -> None:
        # Optuna numbers trials as they are created, so each one that was overtaken needs a place.
        for number in range(self.store.storage.count(self.study), trial.number):
            known = Trial(number, {}, {}) if self._problem.space is None else self._open[number]
            self.store.add(self.study, known)
        self.store.add(self.study, trial)
        del self._open[trial.number]
        if self._kept:
            self._kept.add(trial)

    def _record(self) -> Record | None:
        """The study so far. A metaheuristic digests its last batch only here, and may raise."""
        with self._optimizer_errors():
            return Record(self.study, self._search.trace())
        return None

    def _final_fit(self) -> Job | None:
        if not (record := self._record()):
            return None
        record.finished = True
        self.progress.skip(self.study, self.study.budget - record.trace.counts.evaluations)
        best = self._history.goal.best(record.trace.trials)
        if best is None or not self._problem.has_final_fit:
            self._end(study_files.encode(record))
            return None
        self.running += 1
        return self._jobs.final_fit(self._history.trials[best], partial(self._fitted, record))

    def _fitted(self, record: Record, result: calls.FinalFit | Failure, seconds: float) -> None:
        self.progress.job_ended(self.study, seconds, final=True)
        if isinstance(result, Failure):
            if self._jobs.was_restarted("final"):
                self._jobs.delete_files("final")  # or the next run would meet the same files
            self._end(study_files.encode(replace(record, error=passwords.conceal(result.text))))
        else:
            diagnostics = passwords.blank(result.diagnostics)
            record = replace(record, metrics=result.metrics, diagnostics=diagnostics)
            self._end(result.files | study_files.encode(record))
