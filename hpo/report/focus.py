"""Which single studies the report shows. It has no room for all of a large experiment's."""

from collections.abc import Sequence
from dataclasses import dataclass

from hpo.analysis.caveats import EXTENDED
from hpo.analysis.standing import Standing, by_optimizer
from hpo.errors import InputError, unknown
from hpo.records import Record

_MOST_SWARMS = 120


@dataclass(frozen=True)
class Focus:
    """The reader's choice of studies. By default the report chooses."""

    optimizer: str | None = None
    seed: int | None = None

    def check(self, records: Sequence[Record]) -> None:
        names = list(by_optimizer(records))
        if self.optimizer is not None and self.optimizer not in names:
            raise unknown("optimizer", self.optimizer, names)
        if self.seed is not None and not any(map(self._matches, records)):
            raise InputError(f"no study has the seed {self.seed}")

    def study(self, standing: Standing) -> Record | None:
        """The study to show in detail: of the chosen searches, the one with the best trial."""
        started = [
            record
            for record in filter(self._matches, standing.records)
            if record.trace.counts.evaluations and not record.study.reference
        ]
        return min(started, key=lambda r: standing.goal.as_loss(standing.final(r)), default=None)

    def swarms(self, standing: Standing, problems: int) -> list[Record]:
        """The swarm studies to play: all, or else the median one of each leading optimizer."""
        most = max(_MOST_SWARMS // problems, 1)
        groups = by_optimizer(
            record for record in filter(self._matches, standing.records) if record.trace.populations
        )
        ranked = [
            groups[name] for name in dict.fromkeys([*standing.samples, *groups]) if name in groups
        ]
        if sum(map(len, ranked)) <= most:
            return [record for group in ranked for record in group]
        return [sorted(group, key=standing.final)[len(group) // 2] for group in ranked[:most]]

    def _matches(self, record: Record) -> bool:
        study = record.study
        names = None, study.optimizer, study.optimizer.removesuffix(EXTENDED)
        return self.optimizer in names and self.seed in (None, study.seed)
