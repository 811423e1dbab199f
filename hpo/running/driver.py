"""`hpo.run`: from an experiment to stored results, their report and their copy in MLflow."""

import errno
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from threadpoolctl import threadpool_limits

from hpo import passwords
from hpo.errors import HpoError, InputError, at
from hpo.experiment.file import Experiment, read_experiment
from hpo.payload import Payload
from hpo.records import Study
from hpo.running import live_trials, mending, payloads, plan, surroundings
from hpo.running.changes import reconcile
from hpo.running.cleansing import cleanse
from hpo.running.progress import Output, Progress
from hpo.running.retries import Retries
from hpo.running.scheduler import schedule
from hpo.running.used_files import UsedFiles, save_evidence
from hpo.running.verification import Verification
from hpo.store import urls
from hpo.store.folder import Store
from hpo.text import listed
from hpo.tracking import places
from hpo.tracking.background import BackgroundSync
from hpo.usercode import reads
from hpo.workers.executor import Executor
from hpo.workers.inline import InlineExecutor

if TYPE_CHECKING:
    from hpo.results import Results

MAX_WORKERS = 100_000


class _Options(NamedTuple):
    """The arguments of `run` that say where and how it runs."""

    workers: int | None
    address: str | None
    wait_for_nodes: bool
    tracking_uri: str | None
    keep_results: bool
    retry_failed: bool


class _Work(NamedTuple):
    """What a run has to do. `loaded` and `used_files` are by problem."""

    todo: list[Study]
    loaded: dict[str, Any]
    verification: Verification
    retries: Retries
    grown: list[Study]
    used_files: dict[str, UsedFiles]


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
    retry_failed: bool = False,
    repair: bool = False,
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
    parsed = read_experiment(experiment, keys, out)
    # A live bar would draw over a debugger's prompt.
    progress = Progress(Output(quiet=quiet), live=workers != 0)
    store = Store(out / parsed.name, storage)
    options = _Options(workers, address, wait_for_nodes, tracking_uri, keep_results, retry_failed)
    if dry_run:
        work = _plan(parsed, store, options, progress)
        work.verification.preview(keep_results, progress.say)
        progress.say("\n".join(plan.parallelism(parsed, work.todo)))
        return store.results()
    try:
        with store.locked():
            mending.mend_files(store, repair, progress.say)
        cleanse(store.folder, storage, progress.say)
        with store.exclusive(), passwords.concealed_output():
            work = _plan(parsed, store, options, progress, repair)
            with closing(BackgroundSync(store, tracking_uri, progress.say)) as sync:
                _carry_out(parsed, store, work, options, progress, sync)
                sync.start()
                return _conclude(store, sync)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        place = error.filename2 or error.filename or store.folder
        raise HpoError(
            f"cannot write to {place}: {error.strerror}. Nothing stored is lost: "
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
    experiment: Experiment,
    store: Store,
    options: _Options,
    progress: Progress,
    repair: bool = False,
) -> _Work:
    """Fit the experiment to the store, and read the user's data."""
    findings = reconcile(experiment, store, options.keep_results)
    mending.mend_trials(store, repair)
    retries = Retries(experiment, store, store.studies if options.retry_failed else [])
    grown = [study for study in store.all_studies if study.id in findings.grown]
    todo = plan.unfinished(store, retries.keys | {study.key for study in grown})
    verification = Verification(experiment, store, todo, findings)
    loaded, used_files = {}, {}
    for problem in experiment.trial_problems([*todo, *verification.needs]):
        label = problem.label
        with at(label), reads.WATCH.following(None if problem.is_built_in else Path.cwd()):
            loaded[label] = problem.workload.load()
        used_files[label] = UsedFiles(problem, verification.evidence(label))
        used_files[label].note_loading(reads.WATCH.take())
    progress.say("\n".join(plan.overview(experiment, store, todo)))
    if options.retry_failed:
        progress.say(retries.describe())
    return _Work(todo, loaded, verification, retries, grown, used_files)


def _carry_out(
    experiment: Experiment,
    store: Store,
    work: _Work,
    options: _Options,
    progress: Progress,
    sync: BackgroundSync,
) -> None:
    """Verify the stored results, and only then add to them."""
    todo, needs = work.todo, work.verification.needs

    def begin(ready: Mapping[str, Payload], executor: Executor | None) -> None:
        work.verification.settle(ready, executor, options.keep_results, progress.say)
        if options.tracking_uri != urls.NOWHERE:
            store.tracking_uri = options.tracking_uri and urls.without_password(
                options.tracking_uri
            )
        store.running_versions = surroundings.recorded_versions()
        store.versions = store.versions or store.running_versions
        for study in work.grown:
            store.reopen(study)
        experiment.frozen.save()
        store.save_manifest()
        store.save_evidence()
        if options.keep_results:
            for problem, changes in store.accepted.items():
                progress.say(f"{problem}: results are kept across this: {listed(changes)}.")
        work.retries.reopen()

    if not needs:
        begin({}, None)
    if not todo and not needs:
        return
    with _executor(experiment, [*todo, *needs], store, options, progress) as executor, progress:
        ready = payloads.prepare(
            experiment, [*todo, *needs], work.loaded, executor, store, progress.say
        )
        if needs:
            begin(ready, executor)
        else:
            store.save_manifest()  # with the problems' notes
        # Any sooner, it would hold up Ray's start and miss those notes.
        sync.start()
        jobs = [(study, ready[study.key]) for study in todo]
        # The cores belong to the workers.
        with threadpool_limits(1), live_trials.published(executor, store.folder):
            try:
                schedule(experiment, jobs, executor, store, progress, work.used_files)
            finally:
                save_evidence(store, work.used_files.values())


@contextmanager
def _executor(
    experiment: Experiment,
    todo: Sequence[Study],
    store: Store,
    options: _Options,
    progress: Progress,
) -> Iterator[Executor]:
    run_id, workers, wait_for_nodes = store.run_id, options.workers, options.wait_for_nodes
    if workers == 0:
        with closing(InlineExecutor(run_id)) as inline:
            yield inline
        return
    from hpo.workers.cluster import connect  # brings Ray
    from hpo.workers.ray_executor import RayExecutor

    cpus = max((problem.cpus for problem in experiment.trial_problems(todo)), default=1)
    with (
        connect(options.address, workers, cpus) as local,
        closing(RayExecutor(run_id, local, workers, wait_for_nodes, progress.say)) as executor,
    ):
        yield executor


def _conclude(store: Store, sync: BackgroundSync) -> "Results":
    """Write the derived files, and wait until MLflow has everything."""
    from hpo.report import outputs  # brings pandas and SciPy

    results = store.results()
    outputs.write(results, official=store.official)
    results.mlflow_url = sync.finish()
    return results
