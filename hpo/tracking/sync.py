"""Bringing MLflow up to date with a results folder: once for `hpo sync`, or beside a run."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from filelock import FileLock

from hpo.errors import HpoError
from hpo.store import study_files, urls
from hpo.store.folder import Store
from hpo.tracking.connection import Connection
from hpo.tracking.places import studies_view
from hpo.tracking.studies import Destination, MissingStudy, Tracker
from hpo.tracking.writers import Missing, Writers
from hpo.usercode import fingerprint

_POLL_SECONDS = 0.3
_RETRY_SECONDS = 2.0
_REPORT_SECONDS = 10.0


def sync(store: Store, tracking_uri: str | None, say: Callable[[str], None]) -> str:
    """Copy what is missing. Returns the page of studies."""
    urls.check(tracking_uri, None)
    try:
        with _one_writer(store):
            copier = _Copier(store, tracking_uri)
            _report(copier.catch_up(), lambda left: say(f"MLflow: {left:,} records to go."))
            return copier.conclude(running=store.is_running())
    except HpoError:
        raise
    except Exception as error:
        raise HpoError(f"cannot update MLflow: {urls.explain(error, tracking_uri)}") from None


@contextmanager
def _one_writer(store: Store) -> Iterator[None]:
    """MLflow has no unique keys, so two writers would each create the missing runs."""
    lock = FileLock(store.folder / ".mlflow.lock")
    try:
        lock.acquire(timeout=20)
    except TimeoutError:
        raise HpoError(f"another process is copying {store.folder} to MLflow") from None
    try:
        yield
    finally:
        lock.release()


class _Copier:
    """Copies a results folder. It caches what MLflow holds, so after an error it is replaced."""

    def __init__(self, store: Store, tracking_uri: str | None) -> None:
        self._store, self._connection = store, Connection(tracking_uri, store.folder.parent)
        experiment = self._connection.experiment(store.name)
        self._open = store.all_studies
        view = studies_view(store.problems[self._open[0].problem].goal)
        self._connection.client.set_experiment_tag(experiment, *view)
        self._destination = Destination(store.name, store.id, store.versions, experiment)
        self._tracker = Tracker(self._connection, self._destination)
        self._tracker.find_runs()
        self._writers = Writers(self._connection)

    def catch_up(self) -> Generator[int, None, None]:
        """Copy what is missing. Yields often, with the number of records known to be left."""
        store, tracker = self._store, self._tracker
        if not all(info.benchmark for info in store.problems.values()):
            store.storage.refresh()
        runs: list[Missing] = []
        changed, still_open = [], []
        for study in self._open:
            # The head first: once it says "finished", every trial is in the storage.
            head = study_files.read_head(folder := store.study_folder(study))
            info = store.problems[study.problem]
            revision = fingerprint.digest(head) if head else None
            if not study_files.is_done(head):
                still_open.append(study)
            elif tracker.revision(study) == revision:
                continue
            elif revision and info.benchmark and not tracker.has_run(study):
                read = partial(study_files.decode, study, folder, True)
                runs.append(MissingStudy(self._destination, read, info, folder, revision))
                continue
            if missing := tracker.take_missing(study, store.trials(study), store.folder):
                tracker.open_study(study, info)
                runs += missing
            if revision and tracker.revision(study) != revision:
                changed.append((study, info, revision))
        left = len(runs) + len(changed)
        with closing(self._writers.write(runs)) as counts:
            for count in counts:
                yield (left := left - count)
        for study, info, revision in changed:
            tracker.log_study(store.record(study), info, store.study_folder(study), revision)
            yield (left := left - 1)
        self._open = still_open

    def conclude(self, running: bool) -> str:
        self._writers.close()
        if not running:
            self.stop()
            self._tracker.log_comparison(self._store.folder)
        self._connection.optimize()
        return self._connection.page(self._tracker.experiment)

    def stop(self) -> None:
        self._tracker.stop_unfinished()


def _report(steps: Iterator[int], tell: Callable[[int], None]) -> None:
    told_at = time.monotonic()
    for left in steps:
        if time.monotonic() - told_at > _REPORT_SECONDS:
            told_at = time.monotonic()
            tell(left)


class _BackgroundProcess:
    """The process beside a run. It reads commands from the driver, and answers in JSON lines."""

    def __init__(self, folder: Path) -> None:
        storage, self._tracking_uri = json.loads(sys.stdin.readline())
        self.store = Store(folder, storage)
        self._finishing, self._orphaned = threading.Event(), threading.Event()
        self._channel = os.fdopen(os.dup(sys.stdout.fileno()), "w")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for _ in sys.stdin:
            self._finishing.set()
        self._orphaned.set()
        self._finishing.set()

    def _send(self, **message: str) -> None:
        with suppress(OSError):
            print(json.dumps(message), file=self._channel, flush=True)

    def follow(self) -> None:
        copier, failing = None, False
        while not self._orphaned.is_set():
            last = self._finishing.is_set()
            try:
                copier = copier or _Copier(self.store, self._tracking_uri)
                _report(self._until_orphaned(copier.catch_up()), partial(self._tell, last))
                if failing:
                    self._send(say="MLflow answers again, and has caught up.")
                failing = False
                if last and not self._orphaned.is_set():
                    return self._send(url=copier.conclude(running=False))
            except Exception as error:
                if not failing:
                    cause = urls.explain(error, self._tracking_uri, self.store.storage_url)
                    self._send(say=f"MLflow cannot be updated; the search goes on. {cause}")
                if last or (failing and self._finishing.is_set()):
                    return None
                copier, failing = None, True
            self._finishing.wait(_RETRY_SECONDS if failing else _POLL_SECONDS)
        with suppress(Exception):
            return copier.stop() if copier else None

    def _until_orphaned(self, steps: Generator[int, None, None]) -> Iterator[int]:
        with closing(steps):
            yield from takewhile(lambda _: not self._orphaned.is_set(), steps)

    def _tell(self, last: bool, left: int) -> None:
        """Only the last pass knows all that is missing."""
        if self._finishing.is_set():
            self._send(say=f"MLflow: {'' if last else 'over '}{left:,} records to go.")


def follow() -> None:
    logging.disable()  # libraries log the URLs that they fail to reach
    process = _BackgroundProcess(Path(sys.argv[1]))
    with _one_writer(process.store):
        process.follow()
    os._exit(0)
