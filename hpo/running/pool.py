"""Ray actors that come and go with the waiting work, and the retries when one is lost."""

import os
import queue
import secrets
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hpo.errors import HpoError
from hpo.running import cluster, worker
from hpo.running.calls import Failure
from hpo.running.cluster import Shape
from hpo.running.shipping import Kit

MAX_KILLS = 4
MAX_LOST_NODES = 16
_MAX_FAILED_STARTS = 20
_SPARE_SECONDS = 60.0
_SPARE_SECONDS_IF_NEEDED = 2.0


@dataclass
class Job:
    kit: Kit
    call: worker.Call
    done: Callable[[Any, float], None]
    """Gets what the call returned, or a Failure, and the seconds that it held a worker."""
    timeout: float | None = None
    kills: int = 0
    lost_nodes: int = 0


@dataclass(eq=False)
class _Actor:
    handle: Any
    node: str = ""
    crash_log: str = ""
    kit: Kit | None = None
    since: float = 0.0


@dataclass
class _Lane:
    """The workers of one shape, and the jobs that wait for them."""

    shape: Shape
    slots: int = 0
    jobs: deque[Job] = field(default_factory=deque)
    starting: list[_Actor] = field(default_factory=list)
    idle: list[_Actor] = field(default_factory=list)
    busy: set[_Actor] = field(default_factory=set)
    all_wanted_at: float = 0.0
    failed_starts: int = 0

    @property
    def size(self) -> int:
        return len(self.starting) + len(self.idle) + len(self.busy)


class Pool:
    """`local` is true for our own Ray, which cannot grow. `most` caps the number of workers."""

    def __init__(self, local: bool, most: int | None, say: Callable[[str], None]) -> None:
        self.local, self._most, self._say = local, most or 10**9, say
        self.nodes = cluster.nodes()
        self._nodes_seen_at = time.monotonic()
        self._run = secrets.token_hex(8)
        self._lanes: dict[Shape, _Lane] = {}
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._inquests = 0
        self._used_nodes: set[str] = set()
        self._actor_class = ray.remote(worker.Worker)

    @property
    def busy(self) -> int:
        return sum(len(lane.busy) for lane in self._lanes.values())

    @property
    def empty(self) -> bool:
        return not (self._inquests or any(lane.busy or lane.jobs for lane in self._lanes.values()))

    def room(self, shape: Shape) -> int:
        """How many more jobs are worth having at hand."""
        lane = self._lane(shape)
        return self._limit(lane) + 1 - len(lane.busy) - len(lane.jobs)

    def submit(self, shape: Shape, job: Job) -> None:
        lane = self._lane(shape)
        lane.jobs.append(job)
        self._dispatch(lane)

    def step(self) -> None:
        """Wait briefly for calls to end, and hand on their results."""
        self._scale()
        try:
            self._events.get(timeout=0.1)()
        except queue.Empty:
            return

    def close(self) -> None:
        for lane in self._lanes.values():
            for actor in (*lane.starting, *lane.idle, *lane.busy):
                ray.kill(actor.handle)
        if self.local:
            worker.clean_up(self._run)
        elif tasks := [self._on(node, worker.clean_up, self._run) for node in self._used_nodes]:
            ray.wait(tasks, num_returns=len(tasks), timeout=5)

    def _lane(self, shape: Shape) -> _Lane:
        if shape not in self._lanes:
            self._lanes[shape] = _Lane(shape, cluster.slots(shape, self.nodes))
        return self._lanes[shape]

    def _limit(self, lane: _Lane) -> int:
        # Actors that find no room are the demand that makes Ray's autoscaler add nodes.
        return min(self._most, lane.slots if self.local else max(2 * lane.slots, 8))

    def _when(self, reference: Any, handler: Callable[..., None], *args: Any) -> None:
        reference.future().add_done_callback(lambda f: self._events.put(partial(handler, *args, f)))

    def _on(self, node: str, function: Callable[[str], Any], argument: str) -> Any:
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        task: Any = ray.remote(function)
        return task.options(num_cpus=0, scheduling_strategy=there).remote(argument)

    def _scale(self) -> None:
        now = time.monotonic()
        if not self.local and now > self._nodes_seen_at + 1:
            self._look_at_nodes()
        lanes = list(self._lanes.values())
        for lane in lanes:
            wanted = min(self._limit(lane), len(lane.busy) + len(lane.jobs))
            for _ in range(min(wanted - lane.size, self._most - sum(e.size for e in lanes))):
                self._start(lane)
            if lane.size <= wanted:
                lane.all_wanted_at = now
                continue
            needed = any(other.jobs for other in lanes if other is not lane)
            if now - lane.all_wanted_at > (_SPARE_SECONDS_IF_NEEDED if needed else _SPARE_SECONDS):
                self.release(lane.shape, keep=wanted)

    def release(self, shape: Shape, keep: int = 0) -> None:
        """Give back the resources of workers that have nothing to do."""
        lane = self._lane(shape)
        while lane.size > keep and (spare := lane.starting or lane.idle):
            ray.kill(spare.pop().handle)

    def _look_at_nodes(self) -> None:
        before, self.nodes, self._nodes_seen_at = self.nodes, cluster.nodes(), time.monotonic()
        if len(before) != len(self.nodes):
            self._say(f"The cluster now has {cluster.describe(self.nodes)}.")
        for lane in self._lanes.values():
            had, lane.slots = lane.slots, cluster.slots(lane.shape, self.nodes)
            if had and not lane.slots:
                self._say(f"No node has {lane.shape} any more. Waiting for one to join.")

    def _start(self, lane: _Lane) -> None:
        shape, home = lane.shape, os.environ.get("HOME") if self.local else None
        options = self._actor_class.options(num_cpus=shape.cpus, num_gpus=shape.gpus)
        actor = _Actor(options.remote(shape, self._run, home))
        lane.starting.append(actor)
        self._when(actor.handle.hello.remote(), self._started, lane, actor)

    def _started(self, lane: _Lane, actor: _Actor, future: Any) -> None:
        if actor not in lane.starting:
            return  # released meanwhile
        lane.starting.remove(actor)
        try:
            actor.node, actor.crash_log, release = future.result()
        except RayError as error:
            ray.kill(actor.handle)
            lane.failed_starts += 1
            broken = isinstance(error, ActorDiedError) and error.actor_init_failed
            if broken or lane.failed_starts > _MAX_FAILED_STARTS + self._limit(lane):
                raise HpoError(f"workers do not start. Is hpo on every node?\n{error}") from None
            return
        if release != (own := version("swarm-hpo")):
            raise HpoError(f"a worker has hpo {release}, but the driver has {own}")
        lane.failed_starts = 0
        self._used_nodes.add(actor.node)
        lane.idle.append(actor)
        self._dispatch(lane)

    def _dispatch(self, lane: _Lane) -> None:
        while lane.jobs and lane.idle:
            job, actor = lane.jobs.popleft(), lane.idle.pop()
            kit = None if actor.kit is job.kit else job.kit
            actor.kit, actor.since = job.kit, time.monotonic()
            lane.busy.add(actor)
            reference = actor.handle.run.remote(kit, job.call, job.timeout)
            self._when(reference, self._ended, lane, actor, job)

    def _ended(self, lane: _Lane, actor: _Actor, job: Job, future: Any) -> None:
        lane.busy.remove(actor)
        seconds = time.monotonic() - actor.since
        try:
            result = future.result()
        except RayTaskError as error:
            ours = isinstance(error.cause, HpoError)
            raise error.cause if ours else HpoError(f"a worker failed:\n{error}") from None
        except RayError:
            ray.kill(actor.handle)
            self._inquests += 1
            words = self._on(actor.node, worker.last_words, actor.crash_log)
            self._when(words, self._died, lane, job, seconds)
            return
        lane.idle.append(actor)
        self._dispatch(lane)
        job.done(result, seconds)

    def _died(self, lane: _Lane, job: Job, seconds: float, future: Any) -> None:
        """A worker that left a traceback died of its job. Any other was killed or lost."""
        self._inquests -= 1
        try:
            words = future.result()
            job.kills += 1
        except RayError:
            words = ""
            job.lost_nodes += 1
        if words.startswith("Timeout"):
            words += f"The trial passed its timeout of {job.timeout:g} s"
        elif words:
            words += f"The worker crashed. {words.splitlines()[0]}"
        elif job.kills >= MAX_KILLS or job.lost_nodes >= MAX_LOST_NODES:
            tries = job.kills + job.lost_nodes
            words = f"The worker was lost in each of {tries} tries. Did it run out of memory?"
        else:
            lane.jobs.appendleft(job)
            self._dispatch(lane)
            return
        job.done(Failure(words), seconds)
