"""experiment.json: which studies a results folder holds, and what decided their trials."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hpo.errors import InputError, unknown
from hpo.records import ProblemInfo, Study

FORMAT = 1
MANIFEST = "experiment.json"


@dataclass
class Entry:
    """The stored side of a pairing of one problem with one optimizer."""

    id: str
    problem: str
    optimizer: str
    info: ProblemInfo
    budget: int
    reference: bool
    identity: dict[str, Any]
    problem_settings: dict[str, Any]
    seeds: list[int]
    """Those of the latest run; none if it left this pairing out."""
    earlier_seeds: list[int] = field(default_factory=list)

    def study(self, seed: int) -> Study:
        settings = self.identity["optimizer"]["settings"]
        if pruning := self.identity.get("prune"):
            settings = settings | {"prune": pruning["name"]}
        key = f"{self.id}-{seed}"
        return Study(key, self.problem, self.optimizer, seed, self.budget, settings, self.reference)

    def studies(self, earlier: bool = False) -> Iterator[Study]:
        return map(self.study, self.seeds + (self.earlier_seeds if earlier else []))


@dataclass
class Manifest:
    name: str
    id: str
    """Random. It tells this folder's MLflow runs from those of a namesake."""
    entries: list[Entry] = field(default_factory=list)
    official: bool = False
    storage: str | None = None
    tracking_uri: str | None = None
    """Like `storage`, without its password."""
    versions: dict[str, str] = field(default_factory=dict)
    reads: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """By a problem's name, the hash of each file that its trials read; None if they write it."""
    accepted: dict[str, list[str]] = field(default_factory=dict)
    """By a problem's name, the changes across which the user chose to keep its results."""

    def dumps(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}).encode()

    @classmethod
    def loads(cls, text: bytes) -> "Manifest":
        content = read_versioned(text)
        entries = content.pop("entries")
        for entry in entries:
            entry["info"] = ProblemInfo(**entry["info"] | {"notes": tuple(entry["info"]["notes"])})
        return cls(entries=[Entry(**entry) for entry in entries], **content)


def find(path: Path) -> list[Path]:
    """The experiment in this folder, or those in its subfolders."""
    found = [file.parent for file in (*path.glob(MANIFEST), *sorted(path.glob(f"*/{MANIFEST}")))]
    if not found and (beside := [str(file.parent) for file in path.parent.glob(f"*/{MANIFEST}")]):
        raise unknown("results folder", str(path), beside)
    if not found:
        raise InputError(f"there are no results in {path}")
    return found


def read_versioned(text: bytes) -> dict[str, Any]:
    try:
        content = json.loads(text)
        version = content.pop("format")
    except (ValueError, KeyError, AttributeError, TypeError):
        raise InputError("is damaged, or was not written by hpo") from None
    if version != FORMAT:
        raise InputError(f"has format {version}, and this release reads {FORMAT}. Upgrade hpo")
    return content


def plain(value: Any) -> Any:
    """`value` as it comes back from JSON."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
