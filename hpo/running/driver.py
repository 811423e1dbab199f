"""`hpo.run`: from an experiment to stored results, their report and their copy in MLflow."""

import errno
import platform
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rich.console import Console
from threadpoolctl import threadpool_limits

from hpo.errors import HpoError, InputError
from hpo.results import Results
from hpo.running import urls
from hpo.running.experiment import read_experiment
from hpo.running.mirror_process import Mirror
from hpo.running.outputs import write_outputs
from hpo.running.plan import Plan
from hpo.running.progress import Progress
from hpo.running.store import Store

MAX_WORKERS = 100_000
_RECORDED_VERSIONS = ("swarm-hpo", "optuna", "ray", "mlflow", "numpy", "scikit-learn", "torch")


def run(
    experiment: str | Path | Mapping[str, Any] | None = None,
    *,
    out: str | Path = "results",
    workers: int | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    storage: str | None = None,
    dry_run: bool = False,
    keep_results: bool = False,
    wait_for_nodes: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> Results:
    """Run what is missing of an experiment, and return all its results.

    `experiment` is a YAML file or a mapping. `keys` set or replace its top-level keys, as in
    `hpo.run(problems=["cec2020/d10"], optimizers=["ihba", "dbo"], budget=15_000)`.
    """
    out = Path(out).expanduser().resolve()
    _check_options(out, workers)
    urls.check(None if tracking_uri == urls.NOWHERE else tracking_uri, storage)
    parsed = read_experiment(experiment, keys)
    progress = Progress(Console(quiet=quiet))
    store = Store(out / parsed.name, storage)
    if dry_run:
        plan = Plan.make(parsed, store, keep_results)
        plan.load()
        progress.say("\n".join(plan.overview() + plan.parallelism()))
        return store.results()
    try:
        with store.exclusive():
            plan = Plan.make(parsed, store, keep_results)
            loaded = plan.load()
            progress.say("\n".join(plan.overview()))
            if tracking_uri != urls.NOWHERE:
                store.manifest.tracking_uri = tracking_uri and urls.without_password(tracking_uri)
            store.manifest.versions = {name: version(name) for name in _RECORDED_VERSIONS}
            store.manifest.versions["python"] = platform.python_version()
            store.save_manifest()
            with closing(Mirror(store, tracking_uri, progress.say)) as mirror:
                if plan.todo:
                    _search(plan, loaded, progress, mirror, address, workers, wait_for_nodes)
                mirror.start()
                results = store.results()
                write_outputs(results, store.manifest.official)
                results.mlflow_url = mirror.finish()
                return results
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise HpoError(
            f"cannot write to {store.folder}: {error.strerror}. Nothing stored is lost: "
            "make room and run the same command to continue"
        ) from None


def _check_options(out: Path, workers: int | None) -> None:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 1 to {MAX_WORKERS:,}; got {workers}")
    if {"runtime_resources", "working_dir_files"} <= set(out.parts):
        raise InputError(
            "the results would lie in the job's working directory, which Ray deletes. "
            "Give an absolute --out on a persistent disk"
        )


def _search(
    plan: Plan,
    loaded: dict[str, Any],
    progress: Progress,
    mirror: Mirror,
    address: str | None,
    workers: int | None,
    wait_for_nodes: bool,
) -> None:
    from hpo.running import cluster
    from hpo.running.pool import Pool
    from hpo.running.scheduler import Scheduler

    store, problems = plan.store, plan.trial_problems
    cpus = max((p.options.cpus or p.workload.resources()[0] for p in problems), default=1)
    with ExitStack() as stack:
        local = stack.enter_context(cluster.connect(address, workers, cpus))
        pool = stack.enter_context(closing(Pool(local, workers, progress.say)))
        progress.say(f"Ray: {cluster.describe(pool.nodes)}{' (local)' * local}.")
        scheduler = Scheduler(pool, store, progress, wait_for_nodes)
        for problem in [*problems, *[None] * plan.has_benchmarks]:
            scheduler.place(problem)
        stack.enter_context(progress)
        for problem in problems:
            notes = tuple(scheduler.prepare(problem, loaded.pop(problem.label)))
            for note in notes:
                progress.say(f"{problem.label}: {note}")
            for entry in filter(lambda e: e.problem == problem.label, store.manifest.entries):
                entry.info = replace(entry.info, notes=notes)
        store.save_manifest()
        for study, pairing in plan.todo:
            scheduler.add(study, pairing)
        # The cores belong to the workers.
        stack.enter_context(threadpool_limits(1))
        # Any sooner, it would hold up Ray's start and miss the problems' notes.
        mirror.start()
        scheduler.run(plan.proven)
