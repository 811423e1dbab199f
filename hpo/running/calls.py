"""What a worker is asked to do: a trial, a final fit, a benchmark study or a piece of a map."""

import math
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from hpo.errors import HpoError, refuse_constraints
from hpo.records import Record, Study
from hpo.running import fingerprint
from hpo.running.manifest import plain
from hpo.running.objective import Objective
from hpo.running.reads import Touched
from hpo.running.worker import Bench, seed_globals
from hpo.workload import Context, Params

if TYPE_CHECKING:
    from hpo.running.remote_trial import Judge
    from hpo.samplers.method import Benchmark, Space


@dataclass
class Failure:
    """What a call returns if it raised, and what the pool returns if it crashed or timed out."""

    text: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        summary = traceback.TracebackException.from_exception(error)
        ours = str(Path(__file__).parent)
        summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(ours)]
        return cls("".join(summary.format()).strip())


@dataclass
class Evaluated:
    state: str = "FAIL"
    value: float | None = None
    error: str | None = None
    started: float = field(default_factory=time.time)
    seconds: float = 0.0
    suggested: "tuple[Params, Space] | None" = None
    """What an objective(trial) really asked for."""
    user_attrs: dict[str, Any] = field(default_factory=dict)
    reported: tuple[dict[int, float], dict[str, Any]] = field(default_factory=lambda: ({}, {}))
    touched: Touched = field(default_factory=dict)


def evaluate(
    seed: int,
    number: int,
    params: Params,
    learned: "Space | None",
    judge: "Judge | None",
    bench: Bench,
) -> Evaluated:
    (workload, data), context = bench.payload, Context(seed, bench.device, bench.cpus)
    result, trial = Evaluated(), None
    takes_trial = isinstance(workload, Objective) and workload.takes_trial
    seed_globals(seed, number)
    try:
        if isinstance(workload, Objective):
            data = bench.loaded
        if takes_trial or judge:
            from hpo.running.remote_trial import RemoteTrial

            trial = RemoteTrial(number, seed, params, learned, judge)
            context = replace(context, report=trial.report_or_stop) if judge else context
        value = workload.evaluate(data, trial if takes_trial else dict(params), context)
        result.state, result.value = "COMPLETE", _number(value)
    except (Exception, SystemExit) as error:
        if "optuna" in sys.modules and isinstance(error, sys.modules["optuna"].TrialPruned):
            result.state = "PRUNED"
        else:
            result.error = Failure.of(error).text
    result.seconds = time.time() - result.started
    if trial:
        refuse_constraints(trial.constraints)
        result.suggested = None if learned is None else trial.suggested()
        result.user_attrs, result.reported = trial.storable_attrs(), trial.reported()
    if bench.folder:
        result.touched = bench.watch.take(bench.key, bench.folder, result.started, time.time())
    return result


def _number(value: Any) -> float:
    try:
        number = float(None if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise TypeError(f"the objective returned {value!r:.200}, not one number") from None
    if math.isnan(number):
        raise ValueError("the objective returned NaN")
    return number


@dataclass
class Fitted:
    metrics: dict[str, float]
    diagnostics: dict[str, Any]
    files: dict[str, bytes]


def finish(seed: int, params: Params, bench: Bench) -> Fitted | Failure:
    workload, data = bench.payload
    seed_globals(seed, -1)
    try:
        final = workload.finish(data, params, Context(seed, bench.device, bench.cpus))
        metrics = {name: float(value) for name, value in final.metrics.items()}
        files = {}
        if final.model is not None:
            from hpo.tracking.model import save

            with tempfile.TemporaryDirectory() as folder:
                save(final, Path(folder, "model"), fingerprint.code_files(bench.source))
                paths = filter(Path.is_file, Path(folder).rglob("*"))
                files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return Fitted(metrics, plain(dict(final.diagnostics)), files)
    except (Exception, SystemExit) as error:
        return Failure.of(error)


def solve(
    study: Study, benchmark: "Benchmark", keep_all: bool, bench: Bench
) -> dict[str, bytes] | Failure:
    from hpo.running.study_files import encode

    try:
        trace = bench.payload.solve(benchmark, study.budget, study.seed, keep_all)
        return encode(Record(study, trace, finished=True))
    except (Exception, SystemExit) as error:
        return Failure.of(error)


def apply(pickled: bytes, bench: Bench) -> Any:
    """Unpickled here, not by Ray, since the user's code must be in place first."""
    try:
        function, item = cloudpickle.loads(pickled)
        return function(item)
    except HpoError:
        raise
    except (Exception, SystemExit) as error:
        return Failure.of(error)
