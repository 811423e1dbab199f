"""The rules that an optimizer must keep, as checks that anyone can run."""

import copy
import pickle
import random
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import FrozenInstanceError, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from hpo.errors import HpoError
from hpo.optimizers.base import Optimizer
from hpo.optimizers.guided import Guided, for_budget
from hpo.optimizers.kernels import Array
from hpo.optimizers.stepper import CandidateError, NaNCandidateError, Stepper
from hpo.search import names

Function = Callable[[Array], Array]

DIM, BUDGET = 5, 600
GUIDED_BUDGET = 25  # a guided search takes milliseconds for each evaluation, and needs far fewer
SEEDS, WINS = 24, 18  # random search wins this often about one time in a hundred
BIASED = 10.0


class BrokenRule(Exception):
    """Says how a rule was broken."""


@dataclass(frozen=True)
class Report:
    name: str
    problems: dict[str, str | None]
    """By rule: how it was broken, or None if it holds. Rules that could not be tried are absent."""
    centre_bias: float | None
    """Median error on a sphere with a shifted optimum, over that with a centred one."""

    @property
    def broken(self) -> dict[str, str]:
        return {rule: problem for rule, problem in self.problems.items() if problem}

    def __str__(self) -> str:
        lines = []
        for rule in (*BASIC_RULES, *RULES):
            problem = self.problems.get(rule)
            mark = "FAIL" if problem else "ok" if rule in self.problems else "skip"
            lines.append(f"{mark:5}{rule}" + (f": {problem}" if problem else ""))
        if self.centre_bias is not None:
            verdict = "Judge it on shifted problems only." if self.centre_bias > BIASED else ""
            lines.append(
                f"Centre bias {self.centre_bias:.2g}: the error on a shifted sphere over that on "
                f"a centred one (1 is none). {verdict}".rstrip()
            )
        outcome = f"breaks {', '.join(self.broken)}" if self.broken else "keeps every rule"
        return "\n".join([*lines, f"{self.name} {outcome}."])


class CheckError(HpoError, AssertionError):
    """An optimizer broke a rule."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def check_optimizer(optimizer: str | Optimizer | type[Optimizer], **settings: Any) -> Report:
    """Try every rule and measure centre bias. Raises `CheckError`, naming each broken rule."""
    report = examine(optimizer, settings)
    if report.broken:
        raise CheckError(report)
    return report


def examine(named: object, settings: Mapping[str, Any]) -> Report:
    """Try every rule like `check_optimizer`, but only report those that are broken."""
    found = names.find(named)
    name, optimizer = found.name, for_budget(names.configure(found, settings), BUDGET)
    with np.errstate(all="ignore"):
        try:
            _trials(copy.deepcopy(optimizer))
        except Exception as error:
            rule = next(rule for rule, kind in BASIC_RULES.items() if isinstance(error, kind))
            return Report(name, {rule: _describe(error)}, None)
        problems: dict[str, str | None] = dict.fromkeys(BASIC_RULES)
        for rule, check in RULES.items():
            try:
                check(copy.deepcopy(optimizer))
                problems[rule] = None
            except Exception as error:
                problems[rule] = _describe(error)
        try:
            shifted, centred = (np.median(_errors(optimizer, shift)) + 1e-30 for shift in (0.8, 0))
        except Exception as error:
            return Report(name, problems | {"runs": _describe(error)}, None)
    return Report(name, problems, float(shifted / centred))


def _repeatable(optimizer: Optimizer) -> None:
    if not _repeats(optimizer):
        raise BrokenRule("one seed gave two different searches; draw every random number from rng")


def _no_global_random(optimizer: Optimizer) -> None:
    generators: dict[str, Any] = {"random": random.getstate, "np.random": np.random.get_state}
    before = {name: pickle.dumps(state()) for name, state in generators.items()}
    for seed in (0, 1):  # code that reseeds can end one search in the state that it began with
        _trials(optimizer, seed=seed)
        for name, state in generators.items():
            if pickle.dumps(state()) != before[name]:
                raise BrokenRule(f"it uses the global generator of {name}; use rng")


def _no_hidden_state(optimizer: Optimizer) -> None:
    before = {name: cloudpickle.dumps(value) for name, value in vars(optimizer).items()}
    alone = _trials(optimizer)
    for name, value in vars(optimizer).items():
        if cloudpickle.dumps(value) != before.get(name):
            raise BrokenRule(f"a search changed self.{name}; keep state in pop.memory")
    other = _batches(Stepper(optimizer, DIM, _budget(optimizer), seed=1), _sphere(0.8, 1))
    together = []
    for batch in _batches(Stepper(optimizer, DIM, _budget(optimizer), seed=0), _sphere(0.8, 0)):
        together.append(batch)
        next(other, None)
    if not _same(alone, together) and _repeats(optimizer):
        raise BrokenRule("two searches at once disturb each other; keep state in pop.memory")


def _resumes(optimizer: Optimizer) -> None:
    stepper = Stepper(copy.deepcopy(optimizer), DIM, _budget(optimizer), seed=0)
    f, resumed = _sphere(0.8, 0), []
    while not stepper.done:
        stepper.ask()
        stepper = stepper.fork()
        resumed.append(stepper.ask())
        if stepper.tell(f(resumed[-1])):
            for name, value in stepper.pop.memory.items():
                if not _is_plain(value):
                    raise BrokenRule(f"pop.memory[{name!r}] is not a number or an array of numbers")
            stepper.optimizer = cloudpickle.loads(cloudpickle.dumps(optimizer))
    if not _same(_trials(optimizer), resumed) and _repeats(optimizer):
        raise BrokenRule(
            "a search that goes on from a copy of pop takes another course; keep all state "
            "there, with no two arrays sharing their data"
        )


def _survives_failures(optimizer: Optimizer) -> None:
    rng, sphere = np.random.default_rng(0), _sphere(0.8, 0)

    def failing(share: float, x: Array) -> Array:
        return np.where(rng.random(len(x)) < share, np.nan, sphere(x))

    try:
        for share in (0.3, 0.9, 1):
            _trials(optimizer, partial(failing, share))
    except Exception as error:
        raise BrokenRule(f"{_describe(error)}; a failed trial has the value +inf") from None


def _survives_ties(optimizer: Optimizer) -> None:
    _trials(optimizer, lambda x: np.zeros(len(x)))
    _trials(optimizer, lambda x: np.round(x[:, 0]))


def _one_dimension(optimizer: Optimizer) -> None:
    _trials(optimizer, lambda x: (x[:, 0] - 0.3) ** 2, dim=1)
    _trials(optimizer, lambda x: x[:, 0], dim=1)  # the population collapses onto a bound


def _small_budget(optimizer: Optimizer) -> None:
    for budget in (1, 5, 12, 25):
        _trials(optimizer, budget=budget)


def _beats_random(optimizer: Optimizer) -> None:
    wins = 0
    for seed, error in enumerate(_errors(optimizer, 0.8)):
        points = np.random.default_rng([seed, 1]).uniform(-1, 1, (_budget(optimizer), DIM))
        wins += error < _sphere(0.8, seed)(points).min()
    if wins < WINS:
        clipped = (np.abs(np.vstack(_trials(optimizer))) == 1).mean()
        hint = f"; {clipped:.0%} of its coordinates left the cube [-1, 1]" if clipped > 0.3 else ""
        raise BrokenRule(
            f"it beat random search on {wins} of {SEEDS} shifted spheres, and needs {WINS} "
            f"(D={DIM}, {_budget(optimizer)} evaluations){hint}"
        )


# What one ordinary search shows, by the error that it ends in.
BASIC_RULES = {
    "finite-candidates": NaNCandidateError,
    "candidate-shape": CandidateError,
    "runs": Exception,
}
RULES = {
    "repeatable": _repeatable,
    "no-global-random": _no_global_random,
    "no-hidden-state": _no_hidden_state,
    "resumes": _resumes,
    "survives-failures": _survives_failures,
    "survives-ties": _survives_ties,
    "one-dimension": _one_dimension,
    "small-budget": _small_budget,
    "beats-random": _beats_random,
}


def _budget(optimizer: Optimizer) -> int:
    return GUIDED_BUDGET if isinstance(optimizer, Guided) else BUDGET


def _sphere(shift: float, seed: int) -> Function:
    optimum = np.random.default_rng([seed, 2]).uniform(-shift, shift, DIM)
    return lambda x: ((x - optimum) ** 2).sum(axis=1)


def _batches(stepper: Stepper, f: Function) -> Iterator[Array]:
    while not stepper.done:
        x = stepper.ask()
        if np.isinf(stepper.proposal).any():
            raise NaNCandidateError(
                f"an infinite candidate after {stepper.evaluations} evaluations"
            )
        yield x
        stepper.tell(f(x))


def _trials(
    optimizer: Optimizer, f: Any = None, dim: int = DIM, budget: int = 0, seed: int = 0
) -> list[Array]:
    stepper = Stepper(optimizer, dim, budget or _budget(optimizer), seed, forkable=False)
    return list(_batches(stepper, f or _sphere(0.8, 0)))


def _errors(optimizer: Optimizer, shift: float) -> list[float]:
    spheres = enumerate(_sphere(shift, seed) for seed in range(SEEDS))
    return [f(np.vstack(_trials(copy.deepcopy(optimizer), f, seed=k))).min() for k, f in spheres]


def _same(first: list[Array], second: list[Array]) -> bool:
    return np.array_equal(np.vstack(first), np.vstack(second))


def _repeats(optimizer: Optimizer) -> bool:
    """Whether one seed gives the same search twice. If not, only `repeatable` should say so."""
    return _same(_trials(copy.deepcopy(optimizer)), _trials(copy.deepcopy(optimizer)))


def _is_plain(value: Any) -> bool:
    try:
        return np.array(value).dtype.kind in "biuf"
    except ValueError:  # rows of unequal length
        return False


def _describe(error: Exception) -> str:
    """The error in one line, with the line of the plug-in that it came from."""
    if isinstance(error, BrokenRule | CandidateError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    files = {frame.filename for frame in frames if frame.name in ("start", "iterate")}
    own = [frame for frame in frames if frame.filename in files]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    hint = "; keep state in pop.memory" if isinstance(error, FrozenInstanceError) else ""
    return f"{type(error).__name__}: {error}{place}{hint}"
