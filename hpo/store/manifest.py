"""experiment.json, which lists a results folder's studies and what decided their trials.

It has an entry for each optimizer on each problem, with the seeds of its studies.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hpo.errors import InputError, unknown
from hpo.records import ProblemInfo, Study
from hpo.store import fields

MANIFEST = "experiment.json"
Entries = list[dict[str, Any]]


def dump_entries(
    problems: Mapping[str, ProblemInfo], studies: Sequence[Study], earlier: Sequence[Study]
) -> Entries:
    entries: dict[str, dict[str, Any]] = {}
    for key, group in (("seeds", studies), ("earlier_seeds", earlier)):
        for study in group:
            if study.id not in entries:
                info = problems[study.problem]
                entries[study.id] = fields.dump(study, fields.STUDY) | {
                    "info": fields.dump(info, fields.PROBLEM),
                    "problem_settings": info.settings,
                    "seeds": [],
                    "earlier_seeds": [],
                }
            entries[study.id][key].append(study.seed)
    return list(entries.values())


def load_problems(entries: Entries) -> dict[str, ProblemInfo]:
    problems = {}
    for entry in entries:
        info = fields.load(entry["info"], fields.PROBLEM)
        info |= {"notes": tuple(info["notes"]), "settings": entry["problem_settings"]}
        if info["notes"] or entry["problem"] not in problems:
            problems[entry["problem"]] = ProblemInfo(**info)
    return problems


def load_studies(entries: Entries, earlier: bool) -> list[Study]:
    return [
        Study(seed=seed, **fields.load(entry, fields.STUDY))
        for entry in entries
        for seed in entry["earlier_seeds" if earlier else "seeds"]
    ]


def find(path: Path) -> list[Path]:
    """The experiment in this folder, or those in its subfolders."""
    found = [file.parent for file in (*path.glob(MANIFEST), *sorted(path.glob(f"*/{MANIFEST}")))]
    if not found and (beside := [str(file.parent) for file in path.parent.glob(f"*/{MANIFEST}")]):
        raise unknown("results folder", str(path), beside)
    if not found:
        raise InputError(f"there are no results in {path}")
    return found
