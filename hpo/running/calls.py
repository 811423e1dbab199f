"""What a worker is asked to do: a trial, a final fit, a benchmark study or a piece of a map."""

import math
import os
import random
import sys
import tempfile
import time
import traceback
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from hpo.errors import HpoError
from hpo.records import Record, Study
from hpo.running import fingerprint
from hpo.running.manifest import plain
from hpo.running.objective import Objective
from hpo.running.worker import Bench
from hpo.workload import Context, Params

if TYPE_CHECKING:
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
    read: list[str] = field(default_factory=list)


def evaluate(seed: int, number: int, params: Params, space: "Space", bench: Bench) -> Evaluated:
    (workload, data), context = bench.payload, Context(seed, bench.device, bench.cpus)
    result, trial = Evaluated(), None
    _seed_globals(seed, number)
    try:
        if isinstance(workload, Objective):
            data = bench.loaded
            if workload.takes_trial:
                from hpo.running.remote_trial import RemoteTrial

                trial = RemoteTrial(number, seed, params, space)
        value = workload.evaluate(data, trial or dict(params), context)
        result.state, result.value = "COMPLETE", _number(value)
    except (Exception, SystemExit) as error:
        if "optuna" in sys.modules and isinstance(error, sys.modules["optuna"].TrialPruned):
            result.state = "PRUNED"
        else:
            result.error = Failure.of(error).text
    result.seconds = time.time() - result.started
    if trial:
        result.suggested = trial.params, trial.distributions
        result.user_attrs = plain(trial.user_attrs)
    result.read = _files_read(bench)
    return result


def _number(value: Any) -> float:
    try:
        number = float(None if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise TypeError(f"the objective returned {value!r:.200}, not one number") from None
    if math.isnan(number):
        raise ValueError("the objective returned NaN")
    return number


def _seed_globals(seed: int, number: int) -> None:
    """Otherwise a trial's random numbers would depend on what its worker ran before."""
    mixed = zlib.crc32(f"{seed}/{number}".encode())
    random.seed(mixed)
    np.random.seed(mixed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(mixed)


def _files_read(bench: Bench) -> list[str]:
    """Data files beside the experiment file or the code, relative to the former."""
    opened = [Path(os.path.abspath(name)) for name in list(bench.opened)]
    bench.opened.clear()
    if not (opened and bench.folder and bench.source and bench.source.file):
        return []
    return [
        os.path.relpath(path, bench.folder)
        for path in opened
        if path.suffix not in (".py", ".pyc", ".nbi", ".nbc")
        and "site-packages" not in path.parts
        and (path.is_relative_to(bench.folder) or path.is_relative_to(bench.source.file.parent))
    ]


@dataclass
class Fitted:
    metrics: dict[str, float]
    diagnostics: dict[str, Any]
    files: dict[str, bytes]


def finish(seed: int, params: Params, bench: Bench) -> Fitted | Failure:
    workload, data = bench.payload
    _seed_globals(seed, -1)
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
