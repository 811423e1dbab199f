"""An entry of an experiment's `problems`: a benchmark, a workload or the user's objective."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from optuna.distributions import distribution_to_json

from hpo import settings
from hpo.benchmarks import suite
from hpo.benchmarks.suite import Benchmark
from hpo.errors import InputError, at, unknown
from hpo.experiment.space import check_value, parse_space
from hpo.records import ProblemInfo
from hpo.store.manifest import plain
from hpo.trial import Space
from hpo.usercode import fingerprint
from hpo.usercode.loading import Source, installed
from hpo.usercode.objective import Objective
from hpo.workload import Direction, Params, Workload

Budget = int | Literal["official"]
Seeds = int | list[int]
_KINDS = ("benchmark", "workload", "objective")


@dataclass(frozen=True)
class _Keys:
    """The keys that every problem takes."""

    label: str | None = None
    budget: Budget | None = None
    seeds: Seeds | None = None


@dataclass(frozen=True)
class _TrialKeys(_Keys):
    """The keys of a problem whose trials are sent to workers one by one."""

    space: dict[Any, Any] | str | Path | None = None
    cpus: float | None = None
    gpus: float | None = None
    timeout: float | None = None
    give_up_after: int = 10
    prune: Any = None
    deterministic: bool | None = None
    files: list[str] | str = field(default_factory=list)

    def __post_init__(self) -> None:
        for name in ("cpus", "timeout", "give_up_after"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < 1e9:
                raise InputError(f"{name} must be above 0 and below 1e9")
        if self.gpus and not (0.01 <= self.gpus <= 1 or (self.gpus > 1 and self.gpus % 1 == 0)):
            raise InputError("gpus must be 0, a share from 0.01 to 1, or a whole number")


@dataclass(frozen=True)
class _ObjectiveKeys(_TrialKeys):
    direction: Direction = "minimize"


@dataclass(kw_only=True)
class Problem:
    """What an experiment optimizes. `budget`, `seeds` and `prune` are its own, or None."""

    info: ProblemInfo
    space: Space | None
    """None when the objective defines it as it runs."""
    identity: dict[str, Any]
    label: str
    budget: Budget | None
    seeds: Seeds | None
    prune: Any = None
    variant: Mapping[str, Any] = field(default_factory=dict)
    """The settings that tell it apart from another problem of the same name."""

    @property
    def dim(self) -> int | None:
        return None if self.space is None else len(self.space)


@dataclass(kw_only=True)
class BenchmarkProblem(Problem):
    """A problem of which a whole study runs inside one worker."""

    benchmark: Benchmark


@dataclass(kw_only=True)
class TrialProblem(Problem):
    """A workload or the user's objective, whose trials go to workers one by one."""

    workload: Workload
    source: Source
    constants: Params
    """What a trial gets for the parameters that its optimizer does not set."""
    folder: Path
    """The experiment file's folder, where the user's code runs."""
    files: list[Path]
    cpus: float
    gpus: float | None
    """None leaves it to the workload."""
    timeout: float | None
    give_up_after: int
    deterministic: bool

    @property
    def has_final_fit(self) -> bool:
        return type(self.workload).finish is not Workload.finish

    def check_fixed(self, params: Params) -> None:
        """Refuse a run with fixed `params` that has a stray one, or lacks one."""
        for name, value in params.items():
            with at(name):
                check_value(value)
        known = [*(self.space or {}), *self.constants]
        if not known and not params and self.space is None:
            raise InputError(
                "an objective(trial) has no defaults. Use {name: fixed, params: {...}}"
            )
        if self.space is not None and (stray := [name for name in params if name not in known]):
            raise unknown("parameter", stray[0], known)
        if missing := [n for n in self.space or {} if n not in params and n not in self.constants]:
            raise InputError(f"{missing[0]!r} has no value. Use {{name: fixed, params: {{...}}}}")


def parse_problem(entry: Any, base: Path) -> list[Problem]:
    """The problems of one entry. A name such as `cec2020/d10` stands for several."""
    if isinstance(entry, str):
        kind = "objective" if ":" in entry else "workload"
        entry = {"benchmark" if suite.expand(entry) else kind: entry}
    if not isinstance(entry, Mapping):
        raise InputError(f"expected a name or a mapping; got {entry!r}")
    rest = settings.respelled(entry, _KINDS)
    kinds = [kind for kind in _KINDS if kind in rest]
    if len(kinds) != 1:
        raise InputError(
            "needs exactly one of the keys benchmark, workload and objective; "
            f"it has {', '.join(map(str, entry)) or 'none'}"
        )
    name = rest.pop(kinds[0])
    if not isinstance(name, str):
        raise InputError(f"{kinds[0]} must be a name; got {name!r}")
    if kinds == ["objective"]:
        return [_objective(name, rest, base)]
    if ":" not in name and (found := suite.expand(name)):
        keys = settings.build(_Keys, rest)
        if keys.label and len(found) > 1:
            raise InputError(f"{name} is {len(found)} problems, which cannot share one label")
        return [_benchmark(benchmark, keys) for benchmark in found]
    return [_workload(name, rest, base)]


def _benchmark(benchmark: Benchmark, keys: _Keys) -> Problem:
    return BenchmarkProblem(
        info=replace(benchmark.info, benchmark=True),
        space=benchmark.space,
        identity={"name": benchmark.info.name},
        label=keys.label or "",
        budget=keys.budget,
        seeds=keys.seeds,
        benchmark=benchmark,
    )


def _objective(name: str, given: dict[str, Any], base: Path) -> Problem:
    keys = settings.build(_ObjectiveKeys, given)
    source = Source.parse(name, base)
    objective = Objective.of(source)
    if keys.space is None and not objective.takes_trial:
        raise InputError(f"{name} needs a `space`, unless it is an Optuna objective(trial)")
    info = ProblemInfo(name, keys.direction)
    return _trial_problem(info, objective, source, keys, {}, base)


def _workload(name: str, given: dict[str, Any], base: Path) -> Problem:
    known = installed("hpo.workloads")
    name = settings.spelled(name, known)
    if name not in known and ":" not in name and not name.endswith(".py"):
        raise unknown("problem", name, [*known, *suite.names()])
    source = known.get(name) or Source.parse(name, base)
    cls = source.load()
    if not (isinstance(cls, type) and issubclass(cls, Workload)):
        raise InputError(f"{source} is not a subclass of hpo.Workload. Is it an `objective`?")
    if cls.__abstractmethods__:
        raise InputError(f"{source} must define {', '.join(sorted(cls.__abstractmethods__))}")
    own = [f.name for f in settings.fields(cls)]
    common = [f.name for f in settings.fields(_TrialKeys) if f.name not in own]
    given = settings.respelled(given, own + common)
    if stray := [key for key in given if key not in own + common]:
        raise unknown("key", stray[0], own + common)
    variant = {key: value for key, value in given.items() if key in own}
    workload = settings.build(cls, variant, base)
    keys = settings.build(_TrialKeys, {k: v for k, v in given.items() if k in common})
    resolved = settings.values(workload)
    data = {key: fingerprint.of_data(v) for key, v in resolved.items() if isinstance(v, Path)}
    # Leaving out defaults lets a later release add a setting without disowning stored results.
    changed = [f.name for f in settings.fields(cls) if resolved[f.name] != f.default]
    chosen = {key: resolved[key] for key in changed if key not in data}
    identity = {"version": cls.version, "settings": chosen, "data": data}
    info = ProblemInfo(name, cls.direction, settings=plain(resolved))
    problem = _trial_problem(info, workload, source, keys, identity, base)
    return replace(problem, variant=variant)


def _trial_problem(
    info: ProblemInfo,
    workload: Workload,
    source: Source,
    keys: _TrialKeys,
    identity: dict[str, Any],
    base: Path,
) -> Problem:
    with at("space"):
        space, constants = parse_space(workload.space())
        constants = workload.untuned() | constants
        if keys.space is not None:
            known, given = [*space, *constants], keys.space
            space, fixed = parse_space(
                given if isinstance(given, dict) else settings.existing(Path(given), base)
            )
            if known and (stray := [name for name in [*space, *fixed] if name not in known]):
                raise unknown("parameter", stray[0], known)
            constants |= fixed
    with at("files"):
        names = [keys.files] if isinstance(keys.files, str) else keys.files
        files = {name: settings.existing(Path(name), base) for name in names}
    by_run = isinstance(workload, Objective) and workload.takes_trial and not space
    identity = {
        "name": info.name,
        "direction": info.direction,
        "space": {name: distribution_to_json(d) for name, d in space.items()},
        "order of parameters": list(space),
        "constants": constants,
        "timeout": keys.timeout,
        "code": fingerprint.of_code(source),
        **identity,
        "data": identity.get("data", {}) | {n: fingerprint.of_data(p) for n, p in files.items()},
    }
    if (declared := keys.deterministic) and not workload.deterministic:
        identity["deterministic"] = True  # if it is not so, the results differ
    return TrialProblem(
        info=info,
        space=None if by_run else space,
        identity=identity,
        label=keys.label or "",
        budget=keys.budget,
        seeds=keys.seeds,
        prune=keys.prune,
        workload=workload,
        source=source,
        constants=constants,
        folder=base,
        files=list(files.values()),
        cpus=keys.cpus or workload.resources()[0],
        gpus=keys.gpus,
        timeout=keys.timeout,
        give_up_after=keys.give_up_after,
        deterministic=workload.deterministic if declared is None else declared,
    )
