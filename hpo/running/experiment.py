"""An experiment: problems × optimizers × seeds, checked before anything starts."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hpo import settings
from hpo.benchmarks.protocol import official_budget
from hpo.errors import InputError, at
from hpo.running import fingerprint
from hpo.running.problems import (
    BenchmarkProblem,
    Budget,
    Problem,
    Seeds,
    TrialProblem,
    parse_problem,
)
from hpo.running.pruning import Pruning, parse_prune
from hpo.running.yaml_file import read_mapping, with_settings
from hpo.samplers import catalog
from hpo.samplers.method import Method

MAX_SEEDS = 10_000
MAX_STUDIES = 200_000
MAX_TRIALS = 1_000_000
MAX_EVALUATIONS = 100_000_000
MAX_KEPT = 100_000_000
MAX_LABEL = 200
_OUTER_COMMA = re.compile(r",(?![^(]*\))")


@dataclass(frozen=True)
class _File:
    problems: Any
    optimizers: Any = "auto"
    name: str = "experiment"
    budget: Budget | None = None
    seeds: Seeds = 1
    parallel: int | None = None
    prune: Any = None
    keep: Literal["improvements", "all"] = "improvements"


class _Optimizer(NamedTuple):
    label: str
    method: Method
    prune: Any
    code: dict[str, str]


@dataclass(frozen=True)
class Pairing:
    """One optimizer on one problem: a study per seed."""

    problem: Problem
    optimizer: str
    method: Method
    budget: int
    seeds: list[int]
    keep_all: bool
    settings: dict[str, Any]
    code: dict[str, str]
    pruning: Pruning | None

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the trials, beside the seed."""
        return {
            "problem": self.problem.identity,
            "optimizer": {"name": self.method.name, "settings": self.settings, "code": self.code},
            "budget": self.budget,
            "keep": "all" if self.keep_all else "improvements",
            **({"prune": asdict(self.pruning)} if self.pruning else {}),
        }

    @property
    def width(self) -> int:
        """The most trials of one study that can run at once."""
        own = self.method.width(self.budget, self.problem.dim)
        return min(own, self.pruning.parallel) if self.pruning else own


@dataclass(frozen=True)
class Experiment:
    name: str
    problems: list[Problem]
    pairings: list[Pairing]
    official: bool


def read_experiment(
    source: str | Path | Mapping[str, Any] | None, overrides: Mapping[str, Any]
) -> Experiment:
    """From a file or a mapping of the same keys. `overrides` replace its top-level keys."""
    if source is None or isinstance(source, Mapping):
        return _parse({**(source or {}), **overrides}, Path.cwd(), set())
    path = settings.existing(Path(source), Path.cwd())
    with at(source):
        given = settings.respelled(read_mapping(path), [f.name for f in settings.fields(_File)])
    try:
        return _parse({"name": path.stem, **given, **overrides}, path.parent, set(overrides))
    except InputError as error:
        if re.split("[:,]", str(error))[0] in overrides:  # the file is not to blame
            raise
        raise InputError(f"{source}: {error}") from error.__cause__


def _parse(given: Mapping[str, Any], base: Path, outside: set[str]) -> Experiment:
    """The keys in `outside` were not in the file: their paths start here, and they have the say."""
    file = settings.build(_File, given)
    with at("name"):
        _check_name(file.name)
    with at("prune"):
        parse_prune(file.prune, file.parallel)  # also where no problem will use it
    problems = _problems(file, Path.cwd() if "problems" in outside else base, outside)
    optimizers = _optimizers(file, Path.cwd() if "optimizers" in outside else base)
    pairings = [_pair(problem, entry, file) for problem in problems for entry in optimizers]
    _check_size(pairings)
    official = "official" in (file.budget, *(problem.options.budget for problem in problems))
    return Experiment(file.name, problems, pairings, official)


def _problems(file: _File, base: Path, outside: set[str]) -> list[Problem]:
    problems = []
    for place, entry in _entries("problems", file.problems):
        with at(place):
            problems += parse_problem(entry, base)
    overruled = outside & {"prune"} if "problems" in outside else outside
    for problem in problems:
        own = overruled & {"budget", "seeds", "prune"} & settings.values(problem.options).keys()
        cleared: dict[str, Any] = dict.fromkeys(own)
        problem.options = replace(problem.options, **cleared)
    _label(problems)
    return problems


def _optimizers(file: _File, base: Path) -> list[_Optimizer]:
    found: dict[str, _Optimizer] = {}
    for place, entry in _entries("optimizers", file.optimizers):
        with at(place):
            new = _optimizer(entry, file.parallel, base)
            if found.setdefault(new.label, new) is not new:
                raise InputError(f"{new.label} is there twice. Remove one, or give it a `label`")
    return list(found.values())


def _pair(problem: Problem, optimizer: _Optimizer, file: _File) -> Pairing:
    label, method, prune, code = optimizer
    seeds = _seeds(file.seeds if problem.options.seeds is None else problem.options.seeds)
    keep_all = file.keep == "all" and isinstance(problem, BenchmarkProblem)
    budget, pruning = 1 if method.reference else _budget(problem, file.budget), None
    with at(f"{label} on {problem.label}"):
        _check_pairing(problem, method, budget)
        resolved = method.settings(budget, problem.dim)
        if isinstance(problem, TrialProblem) and not method.reference:
            chosen = (p for p in (prune, problem.options.prune, file.prune) if p is not None)
            with at("prune"):
                pruning = parse_prune(next(chosen, None), file.parallel)
    return Pairing(problem, label, method, budget, seeds, keep_all, resolved, code, pruning)


def _entries(key: str, given: Any) -> list[tuple[str, Any]]:
    if isinstance(given, str):
        given = [name.strip() for name in _OUTER_COMMA.split(given)]
    entries = given if isinstance(given, list | tuple) else [given]
    if not given:
        raise InputError(f"{key}: is empty")
    return [(f"{key}, entry {n}", entry) for n, entry in enumerate(entries, start=1)]


def _optimizer(entry: Any, parallel: int | None, base: Path) -> _Optimizer:
    given = settings.respelled(with_settings(entry), ["name", "label", "prune"])
    name, label = given.pop("name", None), given.pop("label", None)
    if not isinstance(name, str):
        raise InputError(f"expected a name, or {{name: ..., setting: ...}}; got {entry!r}")
    shown, prune = dict(given), given.pop("prune", None)
    method = catalog.resolve(name, given, base)
    if parallel is not None and "parallel" in method.settings(100, 1):
        method = catalog.resolve(name, {"parallel": parallel, **given}, base)
    label = _variant(method.name, shown) if label is None else _checked(str(label))
    return _Optimizer(label, method, prune, fingerprint.of_code(method.source))


def _label(problems: list[Problem]) -> None:
    names = Counter(problem.options.label or problem.info.name for problem in problems)
    for problem in problems:
        name, label = problem.info.name, problem.options.label
        variant = problem.variant if names[name] > 1 else {}
        problem.label = _checked(label) if label else _variant(name, variant)
    label, count = Counter(problem.label for problem in problems).most_common(1)[0]
    if count > 1:
        raise InputError(f"problems: {label} is there twice. Remove one, or give it a `label`")


def _variant(name: str, given: Mapping[str, Any]) -> str:
    """Such as "dbo(size=10)"."""
    parts = [
        _variant("", value)[1:-1] if isinstance(value, Mapping) else f"{key}={value}"
        for key, value in given.items()
    ]
    return f"{name}({', '.join(parts)})" if parts else name


def _checked(label: str) -> str:
    if not label.strip() or len(label) > MAX_LABEL or not label.isprintable():
        raise InputError(f"a label is one line of 1 to {MAX_LABEL} characters; got {label!r}")
    return label


def _check_name(name: str) -> None:
    if (
        not 0 < len(name.encode()) <= MAX_LABEL
        or not name.isprintable()
        or name != name.strip()
        or name.lower().startswith((".", "mlflow.", "mlartifacts"))
        or {"/", "\\"} & set(name)
    ):
        raise InputError(
            f"{name!r} cannot name a folder. Use up to {MAX_LABEL} bytes, without /, \\ or "
            "invisible characters, not starting with a dot, 'mlflow.' or 'mlartifacts'"
        )


def _seeds(given: Seeds) -> list[int]:
    if not 0 < (given if isinstance(given, int) else len(given)) <= MAX_SEEDS:
        raise InputError(f"seeds: give a count from 1 to {MAX_SEEDS:,}, or a list of that many")
    seeds = list(range(given)) if isinstance(given, int) else given
    if len(set(seeds)) < len(seeds) or not all(0 <= seed < 2**31 for seed in seeds):
        raise InputError("seeds: must be different whole numbers from 0 to 2,147,483,647")
    return seeds


def _budget(problem: Problem, default: Budget | None) -> int:
    budget = default if problem.options.budget is None else problem.options.budget
    if budget is None:
        raise InputError("'budget' is missing: the number of evaluations per study")
    if budget == "official":
        if not isinstance(problem, BenchmarkProblem):
            raise InputError(f"budget: only CEC2020 has an official one, not {problem.label}")
        with at("budget"):
            return official_budget(problem.benchmark)
    limit = MAX_EVALUATIONS if isinstance(problem, BenchmarkProblem) else MAX_TRIALS
    if not 1 <= budget <= limit:
        raise InputError(f"budget: must be from 1 to {limit:,} on {problem.label}; got {budget:,}")
    return budget


def _check_pairing(problem: Problem, method: Method, budget: int) -> None:
    if problem.space == {} and not method.reference:
        raise InputError("the space has nothing to search. To run it once, use `untuned`")
    method.check(budget, problem.space, problem.info)
    if method.reference and isinstance(problem, TrialProblem):
        problem.check_fixed(method.settings(budget, problem.dim).get("params", {}))


def _check_size(pairings: list[Pairing]) -> None:
    studies = sum(len(pairing.seeds) for pairing in pairings)
    if studies > MAX_STUDIES:
        raise InputError(f"{studies:,} studies are more than the limit of {MAX_STUDIES:,}")
    kept = sum(p.budget * len(p.seeds) for p in pairings if p.keep_all)
    if kept > MAX_KEPT:
        raise InputError(f"keep: all would store {kept:,} evaluations; the limit is {MAX_KEPT:,}")
