"""evidence.json: the files and libraries that stored results were made with."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from hpo import atomic
from hpo.errors import Damaged
from hpo.store import manifest

EVIDENCE = "evidence.json"
_FIELDS = {
    "files": "files",
    "logic": "logic",
    "whole": "whole",
    "read": "read",
    "written": "written",
    "launches": "launches",
    "essence": "essence",
    "versions": "versions",
    "taken": "taken",
    "since": "since",
}


@dataclass
class Evidence:
    """What surrounded one problem or optimizer when its results were last known to hold."""

    files: dict[str, str] = field(default_factory=dict)
    """By path, the hash of a file's content, or `SIZE:TIME` for one that was too large to hash."""
    logic: dict[str, str] = field(default_factory=dict)
    """The hashes of Python files without their comments and docstrings."""
    whole: bool = False
    """Whether `files` has all of the folder's files, so that an added one can be told."""
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    """The files that trials were seen to read, and to write."""
    launches: bool = False
    """Whether trials start other processes, whose files are not seen."""
    essence: dict[str, str] = field(default_factory=dict)
    """Hashes of the identity's "code" and "data" without notes, and of our "built-in" searches."""
    versions: dict[str, str] = field(default_factory=dict)
    taken: float = 0.0
    since: float = 0.0
    """When the user last kept results across a change. Older trials need not repeat."""


def read(folder: Path) -> dict[str, Evidence]:
    """The evidence by subject, as in "problem LABEL". Release 0.1.0 stored none."""
    if not (path := folder / EVIDENCE).exists():
        return {}
    way_on = "Delete it: stored results are then checked by running some again, not by their files"
    found = {}
    try:
        for subject, stored in manifest.read_versioned(path, way_on)["subjects"].items():
            values = manifest.load(stored, _FIELDS)
            values.update(read=set(values["read"]), written=set(values["written"]))
            found[subject] = Evidence(**values)
    except (LookupError, TypeError, AttributeError):
        raise Damaged.file(path, way_on) from None
    return found


def write(folder: Path, subjects: dict[str, Evidence]) -> None:
    stored = {subject: manifest.dump(each, _FIELDS) for subject, each in subjects.items()}
    content = json.dumps({"format": manifest.FORMAT, "subjects": stored}, default=sorted)
    atomic.write(folder / EVIDENCE, content, durable=True)
