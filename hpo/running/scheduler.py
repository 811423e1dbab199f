"""One loop that keeps many studies in flight, so that no study's wait idles a worker."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import cloudpickle
import ray
from optuna.trial import TrialState

from hpo.errors import HpoError, at
from hpo.loading import Source
from hpo.records import Study
from hpo.running import calls, cluster, shipping
from hpo.running.calls import Failure
from hpo.running.cluster import Shape
from hpo.running.experiment import Pairing
from hpo.running.pool import Job, Pool
from hpo.running.problems import TrialProblem
from hpo.running.progress import Progress
from hpo.running.shipping import Kit
from hpo.running.store import Store
from hpo.running.studies import BenchmarkRun, Run
from hpo.running.trial_run import Probation, TrialRun

_STUDIES_IN_FLIGHT = 64
_TICK_SECONDS = 0.1


@dataclass
class _Queue:
    """The studies that need workers of one shape."""

    pending: deque[Callable[[], Run]] = field(default_factory=deque)
    active: list[Run] = field(default_factory=list)

    def next_job(self) -> Job | None:
        """The study with the most rounds to go comes first, or it would be left to end alone."""
        while self.pending and len(self.active) < _STUDIES_IN_FLIGHT:
            self.active.append(self.pending.popleft()())
        self.active.sort(key=attrgetter("rounds_left"), reverse=True)
        job = next(filter(None, (run.next_job() for run in self.active)), None)
        self.active = [run for run in self.active if not run.over]
        if job:
            return job
        while self.pending:
            self.active.append(self.pending.popleft()())
            if job := self.active[-1].next_job():
                return job
        return None


class Scheduler:
    def __init__(self, pool: Pool, store: Store, progress: Progress, wait_for_nodes: bool) -> None:
        self._pool, self._store, self._progress = pool, store, progress
        self._wait_for_nodes = wait_for_nodes
        self._queues: dict[Shape, _Queue] = defaultdict(_Queue)
        self._kits: dict[tuple[str, str], Kit] = {}
        self._shapes: dict[str, Shape] = {}
        self._probations: dict[str, Probation] = {}

    def place(self, problem: TrialProblem | None) -> None:
        """Choose the workers' shape, and say at once if no node can hold it."""
        shape, label, nodes = Shape(), "the benchmarks", self._pool.nodes
        if problem:
            label, options = problem.label, problem.options
            cpus, gpus = problem.workload.resources()
            folder = problem.source.file.parent if problem.source.file else None
            shape = Shape(
                options.cpus or cpus, gpus if options.gpus is None else options.gpus, folder
            )
            if options.gpus is None and not cluster.slots(shape, nodes):
                shape = shape._replace(gpus=0)
            self._shapes[label] = shape
        if not cluster.slots(shape, nodes):
            offered = "; ".join(sorted({cluster.totals([node]) for node in nodes}))
            text = f"{label}: a worker needs {shape}, but no node has that (they have {offered})."
            if self._pool.local:
                raise HpoError(f"{text} Lower `cpus` or `gpus`, or use a cluster with --address")
            if not self._wait_for_nodes:
                raise HpoError(f"{text} If the autoscaler can add one, use --wait-for-nodes")
            self._progress.say(f"{text} Waiting for one to join.")

    def prepare(self, problem: TrialProblem, loaded: Any) -> list[str]:
        """Make the problem's data, and return its description."""
        # The folder of the user's code goes along, unless `files` says what is needed.
        own = problem.source.roots
        with at(problem.label):
            kit = self._kit(problem.source, problem.identity["code"], None, problem.files or own)
            kit = replace(kit, folder=problem.folder if own else None)
            shape = self._shapes[problem.label]._replace(cpus=1, gpus=0)
            data = problem.workload.prepare(loaded, partial(self._map, shape, kit))
        payload = ray.put((problem.workload, data))
        self._kits["problem", problem.label] = replace(kit, key=payload.hex(), payload=payload)
        self._probations[problem.label] = Probation(problem.options.give_up_after)
        return problem.workload.describe(data)

    def add(self, study: Study, pairing: Pairing) -> None:
        problem, shared = pairing.problem, (self._store, self._progress)
        if isinstance(problem, TrialProblem):
            kit, probation = self._kits["problem", problem.label], self._probations[problem.label]
            finished = sum(t.state != TrialState.WAITING for t in self._store.storage.trials(study))
            self._progress.expect(study, study.budget - finished, problem.has_final_fit)
            start = partial(TrialRun, probation, study, pairing, kit, *shared)
            self._queues[self._shapes[problem.label]].pending.append(start)
            return
        if ("optimizer", pairing.optimizer) not in self._kits:
            method = pairing.method
            self._kits["optimizer", pairing.optimizer] = self._kit(
                method.source, pairing.code, method
            )
        kit = self._kits["optimizer", pairing.optimizer]
        self._progress.expect(study, None, False)
        self._queues[Shape()].pending.append(partial(BenchmarkRun, study, pairing, kit, *shared))

    def run(self, proven: set[str]) -> None:
        """`proven` are the problems with stored results."""
        for label, probation in self._probations.items():
            probation.passed = label in proven
        # Scarce GPU nodes go to the work that needs them, before other work takes their CPUs.
        queues = dict(sorted(self._queues.items(), key=lambda item: -item[0].gpus))
        ticked_at = 0.0
        while True:
            for shape, queue in queues.items():
                while self._pool.room(shape) > 0 and (job := queue.next_job()):
                    self._pool.submit(shape, job)
                if not (queue.active or queue.pending):
                    self._pool.release(shape)
            self._give_up_if_hopeless()
            if self._pool.empty:
                return
            self._pool.step()
            if time.monotonic() - ticked_at > _TICK_SECONDS:
                ticked_at = time.monotonic()
                self.checkpoint()
                self._progress.draw(self._pool.busy)

    def checkpoint(self) -> None:
        if self._probations:
            self._store.storage.sync()
        for queue in self._queues.values():
            for run in queue.active:
                run.checkpoint()

    def _give_up_if_hopeless(self) -> None:
        for label, probation in self._probations.items():
            stuck = self._pool.empty or (probation.closed and not probation.running)
            if stuck and probation.errors and not probation.passed:
                log = self._store.folder / "failures.log"
                log.write_text("\n\n".join(probation.errors) + "\n", encoding="utf-8")
                raise HpoError(
                    f"the first {len(probation.errors)} trials of {label} all failed. "
                    f"The first, with {probation.errors[0]}\n"
                    f"All are in {log}. Fix the cause and run the same command again."
                )

    def _kit(
        self, source: Source | None, code: dict[str, str], payload: Any, files: Iterable[Path] = ()
    ) -> Kit:
        shipped = {} if self._pool.local else shipping.files_to_ship(source, files)
        reference = ray.put(payload)
        bundle = shipping.pack(shipped) if shipped else None
        return Kit(reference.hex(), reference, source, code, None, bundle)

    def _map(
        self, shape: Shape, kit: Kit, function: Callable[[Any], Any], items: Iterable[Any]
    ) -> list[Any]:
        results: dict[int, Any] = {}

        def done(number: int, result: Any, seconds: float) -> None:
            if isinstance(result, Failure):
                raise HpoError(f"preparing the data failed:\n{result.text}")
            results[number] = result

        for number, item in enumerate(items):
            while self._pool.room(shape) <= 0:
                self._pool.step()
            call = partial(calls.apply, cloudpickle.dumps((function, item)))
            self._pool.submit(shape, Job(kit, call, partial(done, number)))
        while not self._pool.empty:
            self._pool.step()
        return [results[number] for number in range(len(results))]
