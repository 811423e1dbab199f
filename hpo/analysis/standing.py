"""One problem's studies, lined up by seed and cut at an equal number of evaluations."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpo.analysis import statistics
from hpo.analysis.statistics import Floats, Pairs
from hpo.goal import Goal
from hpo.records import ProblemInfo, Record


def ended(record: Record) -> bool:
    """Whether the study has finished or crashed. A crashed one competes with what it had found."""
    return record.finished or record.error is not None


def by_optimizer(records: Iterable[Record]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.study.optimizer, []).append(record)
    return groups


def _reach(record: Record) -> int:
    return record.study.budget if ended(record) else record.trace.counts.evaluations


@dataclass(frozen=True, eq=False)
class Standing:
    label: str
    info: ProblemInfo
    records: list[Record]
    """Every study of the problem, compared or not."""
    searches: dict[str, list[Record]]
    """By optimizer, the compared studies in the order of `seeds`."""
    seeds: list[int]
    evaluations: int
    _known_curves: dict[int, tuple[NDArray[np.int64], Floats]] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def line_up(cls, label: str, info: ProblemInfo, records: list[Record]) -> "Standing":
        """Pair the studies by seed, and cut them where seeds times evaluations is largest."""
        studies = {
            name: {record.study.seed: record for record in group}
            for name, group in by_optimizer(r for r in records if not r.study.reference).items()
        }
        reach = {
            seed: min(_reach(own[seed]) if seed in own else 0 for own in studies.values())
            for seed in next(iter(studies.values()), {})
        }
        furthest = sorted(reach.values(), reverse=True)
        _, cut = max(((n * cut, cut) for n, cut in enumerate(furthest, 1)), default=(0, 0))
        seeds = [seed for seed in reach if reach[seed] >= cut > 0]
        searches = {name: [own[seed] for seed in seeds] for name, own in studies.items()}
        return cls(label, info, records, searches, seeds, cut)

    @property
    def goal(self) -> Goal:
        """The goal that applies to shown values, such as errors or regrets."""
        return self.info.shown_goal

    def _curve(self, record: Record) -> tuple[NDArray[np.int64], Floats]:
        """A study's improvements as shown values, after the worst value for no trial at all."""
        if id(record) not in self._known_curves:
            spent, best = self.info.goal.curve(record.trace.trials)
            shown = np.concatenate([[self.goal.worst], self.info.shown(best)])
            self._known_curves[id(record)] = spent, shown
        return self._known_curves[id(record)]

    def final(self, record: Record) -> float:
        """A study's best shown value, however far it got."""
        return float(self._curve(record)[1][-1])

    def at(self, evaluations: NDArray[np.int64]) -> Floats:
        """[optimizer, seed, point]: the best shown value within so many evaluations."""
        curves = (self._curve(record) for group in self.searches.values() for record in group)
        rows = [best[spent.searchsorted(evaluations, "right")] for spent, best in curves]
        return np.reshape(rows, (len(self.searches), len(self.seeds), len(evaluations)))

    @cached_property
    def values(self) -> Floats:
        """[optimizer, seed]: the best shown value at the cut, which is what is compared."""
        return self.at(np.array([self.evaluations]))[..., 0]

    @cached_property
    def references(self) -> dict[str, Floats]:
        """The values of the reference studies that have ended."""
        groups = by_optimizer(r for r in self.records if r.study.reference and ended(r))
        return {name: np.array([self.final(r) for r in group]) for name, group in groups.items()}

    @cached_property
    def samples(self) -> dict[str, Floats]:
        """Values by name: the searches from first to last, then the references."""
        names = list(self.searches)
        return {names[row]: self.values[row] for row in self.order} | self.references

    @cached_property
    def ranks(self) -> Floats:
        return statistics.ranks(self.goal.as_loss(self.values))

    @cached_property
    def order(self) -> list[int]:
        """The row numbers of `values`, best mean rank first."""
        return np.argsort(self.ranks.mean(axis=1), kind="stable").tolist() if self.seeds else []

    @cached_property
    def advantages(self) -> Floats:
        return statistics.advantages(self.goal.as_loss(self.values))

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.test(self.advantages)

    def best_trials(self) -> list[tuple[Record, float, dict[str, Any]]]:
        """Each optimizer's best study with its shown value and parameters, from first to last."""
        found = []
        for records in by_optimizer(self.records).values():
            record = records[self.goal.best_of(np.array([self.final(r) for r in records]))]
            if (row := self.info.goal.best(record.trace.trials)) is not None:
                found.append((record, self.final(record), record.params(row)))
        return sorted(found, key=lambda best: self.goal.as_loss(best[1]))

    def metric(self, optimizer: str, name: str) -> Floats:
        """A metric of the final fit, from each of the optimizer's studies that has it."""
        own = (r.metrics for r in self.records if r.study.optimizer == optimizer)
        return np.array([metrics[name] for metrics in own if name in metrics], dtype=float)
