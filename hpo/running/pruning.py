"""`prune:` chooses one of Optuna's pruners, and what it may know when it judges a trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from optuna import pruners
from optuna.trial import TrialState

from hpo import settings
from hpo.errors import at, unknown
from hpo.optimizers.base import PARALLEL, settled
from hpo.running.remote_trial import Judge
from hpo.running.yaml_file import with_settings
from hpo.samplers import constructors
from hpo.samplers.method import Outcome
from hpo.samplers.optuna_search import quiet
from hpo.workload import Direction

PRUNERS: dict[str, type[pruners.BasePruner]] = {
    "halving": pruners.SuccessiveHalvingPruner,
    "hyperband": pruners.HyperbandPruner,
    "median": pruners.MedianPruner,
    "percentile": pruners.PercentilePruner,
    "threshold": pruners.ThresholdPruner,
    "wilcoxon": pruners.WilcoxonPruner,
}
# It measures against complete trials alone, so its bar rises as a search improves. Halving
# counts pruned ones too, and lets half of a guided search's trials through.
DEFAULT, DEFAULT_ARGUMENTS = "percentile", {"percentile": 25.0, "n_startup_trials": 1}
PEERS = 100  # of each state, so that a trial's cost does not grow with the study


@dataclass(frozen=True)
class Pruning:
    name: str
    parallel: int
    """Trial n starts when the trials up to n - `parallel` have ended, and is judged by those."""
    arguments: dict[str, Any]

    def pruner(self) -> pruners.BasePruner:
        with quiet():
            return PRUNERS[self.name](**self.arguments)

    def judge(self, number: int, direction: Direction, outcomes: Sequence[Outcome]) -> Judge:
        known = range(settled(number, self.parallel) - 1, -1, -1)
        found: list[Outcome] = []
        for state in (TrialState.COMPLETE, TrialState.PRUNED):
            same = (outcomes[n] for n in known if outcomes[n].state == state)
            found += islice((o for o in same if o.progress and o.reused is None), PEERS)
        return Judge(self.pruner(), direction, sorted(found, key=lambda peer: peer.number))


def parse_prune(given: Any, parallel: int | None) -> Pruning | None:
    """`true`, or a pruner's name with any settings."""
    word = str(given).lower()  # YAML 1.2 reads `on` and `no` as text
    if word in ("false", "no", "off", "none"):
        return None
    entry = with_settings(given)
    if word in ("true", "yes", "on"):
        entry = {}
    entry = settings.respelled(entry, ["name", "parallel"])
    name = settings.spelled(entry.pop("name", DEFAULT), PRUNERS)
    if not isinstance(name, str) or name not in PRUNERS:
        raise unknown("pruner", str(name), PRUNERS)
    with at(name):
        entry = (DEFAULT_ARGUMENTS if name == DEFAULT else {}) | entry
        entry = {"parallel": PARALLEL if parallel is None else parallel, **entry}
        arguments = constructors.checked(PRUNERS[name], entry, Path(), windowed=True)
        pruning = Pruning(name, arguments.pop("parallel"), arguments)
        constructors.try_out(pruning.pruner)
    return pruning
