"""start.json: the hints that an experiment took, so that it goes on without their sources."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpo import atomic, settings
from hpo.errors import Damaged
from hpo.experiment.problems import TrialProblem
from hpo.experiment.start.hints import Learned, shown
from hpo.experiment.start.origin import Origin
from hpo.start import Hint
from hpo.store import manifest
from hpo.usercode.fingerprint import digest

FILE = "start.json"
_WAY_ON = "Restore it from a backup, or delete it to read the sources of `start` again"


class Frozen:
    """What was learned, for each problem from each place. `folder` is the experiment's results."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._learned: dict[tuple[str, str], list[Learned]] = {}  # by request and problem label
        self._changed = False
        if folder and (folder / FILE).exists() and not _has_no_trials(folder):
            self._learned = _read(folder / FILE)

    def find(
        self, origin: Origin, problem: TrialProblem, labels: Collection[str]
    ) -> list[Learned] | None:
        """What a problem took from a place before, also under a label that is not in `labels`."""
        request = _request(origin, problem)
        renamed = [label for was, label in self._learned if was == request and label not in labels]
        for label in (problem.label, *renamed):
            if (request, label) in self._learned:
                return self._learned[request, label]
        return None

    def add(self, origin: Origin, problem: TrialProblem, learned: list[Learned]) -> None:
        key = _request(origin, problem), problem.label
        self._changed |= key not in self._learned
        self._learned[key] = learned

    def save(self) -> None:
        if self.folder and self._changed:
            entries = [
                {"request": request, "problem": label, "sources": [s._asdict() for s in sources]}
                for (request, label), sources in self._learned.items()
            ]
            content = json.dumps({"format": manifest.FORMAT, "entries": entries})
            atomic.write(self.folder / FILE, content, durable=True)


def _has_no_trials(folder: Path) -> bool:
    """Whether no run got as far as a trial. The user may then have corrected a source."""
    journal = folder / "journal.log"
    return journal.exists() and not journal.stat().st_size


def _request(origin: Origin, problem: TrialProblem) -> str:
    """A hash of what decides the hints, beside the source's content and the problem's label."""
    asked = settings.values(replace(origin, place=shown(origin)))
    return digest([asked, *(problem.identity[key] for key in ("name", "direction", "space"))])


def _read(path: Path) -> dict[tuple[str, str], list[Learned]]:
    content = manifest.read_versioned(path, _WAY_ON)
    try:
        return {
            (entry["request"], entry["problem"]): list(map(_source, entry["sources"]))
            for entry in content["entries"]
        }
    except (LookupError, TypeError, ValueError):
        raise Damaged.file(path, _WAY_ON) from None


def _source(stored: dict[str, Any]) -> Learned:
    hints = tuple(Hint(dict(params), float(loss)) for params, loss in stored["hints"])
    return Learned(hints, stored["note"])
