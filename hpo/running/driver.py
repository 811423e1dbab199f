"""`hpo.run`: from an experiment to stored results, their report and their copy in MLflow."""

import errno
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from threadpoolctl import threadpool_limits

from hpo import passwords
from hpo.errors import HpoError, InputError, at
from hpo.experiment.file import Experiment, read_experiment
from hpo.records import Study
from hpo.running import live_trials, payloads, plan
from hpo.running.changes import reconcile
from hpo.running.cleansing import cleanse
from hpo.running.progress import Progress
from hpo.running.scheduler import schedule
from hpo.store import urls
from hpo.store.folder import Store
from hpo.text import headline
from hpo.tracking import places
from hpo.tracking.background import BackgroundSync
from hpo.workers.executor import Executor
from hpo.workers.inline import InlineExecutor

if TYPE_CHECKING:
    from hpo.results import Results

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
) -> "Results":
    """Run what is missing of an experiment, and return all its results.

    `experiment` is a YAML file or a mapping. `keys` set or replace its top-level keys, as in
    `hpo.run(problems=["cec2020/d10"], optimizers=["ihba", "dbo"], budget=15_000)`.
    """
    out = Path(out).expanduser().resolve()
    _check_options(out, workers, address)
    tracking_uri = places.tracking_uri(tracking_uri, out, may_skip=True)
    urls.check(storage)
    parsed = read_experiment(experiment, keys)
    # A live bar would draw over a debugger's prompt.
    progress = Progress(Console(quiet=quiet), live=workers != 0)
    store = Store(out / parsed.name, storage)
    if dry_run:
        todo, _ = _plan(parsed, store, keep_results, progress)
        progress.say("\n".join(plan.parallelism(parsed, todo)))
        return store.results()
    try:
        cleanse(store.folder, storage, progress.say)
        with store.exclusive(), passwords.concealed_output():
            todo, loaded = _plan(parsed, store, keep_results, progress)
            if tracking_uri != urls.NOWHERE:
                store.tracking_uri = tracking_uri and urls.without_password(tracking_uri)
            store.versions = {name: version(name) for name in _RECORDED_VERSIONS}
            store.versions["python"] = platform.python_version()
            store.save_manifest()
            with closing(BackgroundSync(store, tracking_uri, progress.say)) as sync:
                if todo:
                    where = store.run_id, workers, address, wait_for_nodes
                    with _executor(parsed, todo, progress, *where) as executor, progress:
                        work = payloads.prepare(parsed, todo, loaded, executor, store, progress.say)
                        # Any sooner, it would hold up Ray's start and miss the problems' notes.
                        sync.start()
                        # The cores belong to the workers.
                        with threadpool_limits(1), live_trials.published(executor, store.folder):
                            schedule(parsed, work, executor, store, progress)
                sync.start()
                return _conclude(store, sync)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise HpoError(
            f"cannot write to {store.folder}: {error.strerror}. Nothing stored is lost: "
            "make room and run the same command to continue"
        ) from None


def _check_options(out: Path, workers: int | None, address: str | None) -> None:
    if workers is not None and not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 0 to {MAX_WORKERS:,}; got {workers}")
    if workers == 0 and address:
        raise InputError("--workers 0 runs trials in this process, so it cannot go with --address")
    if {"runtime_resources", "working_dir_files"} <= set(out.parts):
        raise InputError(
            "the results would lie in the job's working directory, which Ray deletes. "
            "Give an absolute --out on a persistent disk"
        )


def _plan(
    experiment: Experiment, store: Store, keep_results: bool, progress: Progress
) -> tuple[list[Study], dict[str, Any]]:
    """The studies that are left to run, and the user's data for each of their problems."""
    reconcile(experiment, store, keep_results)
    todo, loaded = plan.unfinished(store), {}
    for problem in experiment.trial_problems(todo):
        with at(problem.label):
            loaded[problem.label] = problem.workload.load()
    progress.say("\n".join(plan.overview(experiment, store, todo)))
    return todo, loaded


@contextmanager
def _executor(
    experiment: Experiment,
    todo: Sequence[Study],
    progress: Progress,
    run_id: str,
    workers: int | None,
    address: str | None,
    wait_for_nodes: bool,
) -> Iterator[Executor]:
    if workers == 0:
        with closing(InlineExecutor(run_id)) as inline:
            yield inline
        return
    from hpo.workers.cluster import connect  # brings Ray
    from hpo.workers.ray_executor import RayExecutor

    cpus = max((problem.cpus for problem in experiment.trial_problems(todo)), default=1)
    with (
        connect(address, workers, cpus) as local,
        closing(RayExecutor(run_id, local, workers, wait_for_nodes, progress.say)) as executor,
    ):
        yield executor


def _conclude(store: Store, sync: BackgroundSync) -> "Results":
    """Write the derived files, and wait until MLflow has everything."""
    from hpo.report import outputs  # brings pandas and SciPy

    results = store.results()
    for record in filter(lambda record: record.trace.counts.failures, results.records):
        errors = (trial.error for trial in store.trials(record.study) if trial.error)
        results.failures.update((record.study.problem, headline(error)) for error in errors)
    outputs.write(results, official=store.official)
    results.mlflow_url = sync.finish()
    return results
