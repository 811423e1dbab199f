"""What a worker is asked to do: a trial, a final fit, a benchmark study or a piece of a map."""

import math
import sys
import tempfile
import time
from bdb import BdbQuit
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from hpo.errors import HpoError
from hpo.records import Record, Study
from hpo.store.manifest import plain
from hpo.trial import Trial
from hpo.usercode import fingerprint, reads
from hpo.usercode.objective import Objective
from hpo.workers.executor import Failure, Payload, seed_globals
from hpo.workload import Context, Params

if TYPE_CHECKING:
    from hpo.benchmarks.suite import Benchmark
    from hpo.search.pruning import PrunerView


def evaluate(
    trial: Trial, seed: int, by_run: bool, pruning: "PrunerView | None", payload: Payload
) -> tuple[Trial, reads.Touched]:
    """Run one trial. Gives it with its result, and the user's files that it opened.

    `by_run` says that the objective defines the space, and so may ask for other parameters.
    """
    (workload, data), context, live = payload.data, _context(seed, payload), None
    takes_trial = isinstance(workload, Objective) and workload.takes_trial
    if isinstance(workload, Objective):
        data = payload.imported
    if takes_trial or pruning:
        from hpo.workers.optuna_trial import OptunaTrial  # a plain trial needs no Optuna

        live = OptunaTrial(trial, seed, by_run, pruning)
        context = replace(context, report=live.report_or_stop) if pruning else context
    seed_globals(seed, trial.number)
    started = time.time()
    result: dict[str, Any]
    try:
        with reads.WATCH.following(payload.watched):
            value = workload.evaluate(data, live if takes_trial else dict(trial.params), context)
        result = {"state": "COMPLETE", "values": (_number(value),)}
    except (Exception, SystemExit) as error:
        pruned = "optuna" in sys.modules and isinstance(error, sys.modules["optuna"].TrialPruned)
        result = {"state": "PRUNED"} if pruned else {"state": "FAIL", "error": _failure(error).text}
    ended = time.time()
    trial = replace(trial, started=started, seconds=ended - started, **result)
    touched = reads.WATCH.take(payload.key, payload.folder, started, ended)
    return live.added_to(trial) if live else trial, touched


@dataclass
class FinalFit:
    """A `Final` as it travels to the driver, with its model saved as files."""

    metrics: dict[str, float]
    diagnostics: dict[str, Any]
    files: dict[str, bytes]


def finish(seed: int, params: Params, payload: Payload) -> FinalFit | Failure:
    """Make a study's final fit."""
    workload, data = payload.data
    seed_globals(seed, -1)
    try:
        final = workload.finish(data, params, _context(seed, payload))
        metrics = {name: float(value) for name, value in final.metrics.items()}
        files = {}
        if final.model is not None:
            from hpo.models.save import save

            with tempfile.TemporaryDirectory() as folder:
                save(final, Path(folder, "model"), fingerprint.code_files(payload.source))
                paths = filter(Path.is_file, Path(folder).rglob("*"))
                files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return FinalFit(metrics, plain(dict(final.diagnostics)), files)
    except (Exception, SystemExit) as error:
        return _failure(error)


def solve(study: Study, benchmark: "Benchmark", payload: Payload) -> dict[str, bytes] | Failure:
    """Run a whole benchmark study, and give the files of its folder."""
    from hpo.store.study_files import encode

    try:
        trace = payload.data.solve(benchmark, study.budget, study.seed, study.keeps_all)
        return encode(Record(study, trace, finished=True))
    except (Exception, SystemExit) as error:
        return _failure(error)


def apply(pickled: bytes, payload: Payload) -> Any:
    """Call a function on an item. Ray would unpickle them before the user's code is in place."""
    try:
        function, item = cloudpickle.loads(pickled)
        return function(item)
    except HpoError:
        raise
    except (Exception, SystemExit) as error:
        return _failure(error)


def _context(seed: int, payload: Payload) -> Context:
    return Context(seed, "cuda" if payload.gpus else "cpu", payload.threads)


def _failure(error: BaseException) -> Failure:
    if isinstance(error, BdbQuit):  # quitting the debugger is no fault of the parameters
        raise HpoError("the debugger was quit. Run the same command to continue") from None
    return Failure.of(error)


def _number(value: Any) -> float:
    try:
        number = float(None if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise TypeError(f"the objective returned {value!r:.200}, not one number") from None
    if math.isnan(number):
        raise ValueError("the objective returned NaN")
    return number
