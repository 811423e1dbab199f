"""Choosing among the final models in a results folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpo.errors import InputError, unknown
from hpo.records import Record, Study
from hpo.results import Results


class Choice(NamedTuple):
    study: Study
    folder: Path
    """That of its model."""
    description: str


def choose(
    results: Results, problem: str | None, optimizer: str | None, seed: int | None
) -> Choice:
    """Among the studies that match, the one with the best validation value."""

    def folder(record: Record) -> Path:
        return results.folder / "studies" / record.study.key / "model"

    records = [r for r in results.records if r.finished and (folder(r) / "MLmodel").exists()]
    if not records:
        raise InputError(f"no study in {results.folder} has finished with a model")
    for name, wanted in {"problem": problem, "optimizer": optimizer, "seed": seed}.items():
        known = list(dict.fromkeys(getattr(r.study, name) for r in records))
        if wanted is not None:
            if wanted not in known:
                raise unknown(name, wanted, map(str, known))
            records = [r for r in records if getattr(r.study, name) == wanted]
        elif name == "problem" and len(known) > 1:
            raise InputError(f"choose a model with --problem: {', '.join(map(repr, known))}")
    goal = results.problems[records[0].study.problem].goal
    best = records[goal.best_of(np.array([goal.curve(r.trace.trials)[1][-1] for r in records]))]
    study = best.study
    among = f", the best of {len(records)} by validation" if len(records) > 1 else ""
    return Choice(
        study, folder(best), f"{study.problem}, {study.optimizer}, seed {study.seed}{among}"
    )
