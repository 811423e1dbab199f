"""Fitting an experiment to what its folder already holds, so that unlike results never mix."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hpo.analysis.text import listed
from hpo.errors import InputError
from hpo.running import fingerprint, reads
from hpo.running.experiment import Experiment, Pairing
from hpo.running.manifest import Entry, Manifest, plain
from hpo.running.problems import TrialProblem
from hpo.running.store import Store

# Changes that may leave the objective as it was. Any other changes what the optimizer proposes.
_KEEPABLE = ("problem: code", "problem: data", "problem: timeout", "optimizer: code")


def reconcile(experiment: Experiment, store: Store, keep: bool) -> Manifest:
    """The manifest for this run. Its first entries are the experiment's pairings, in order."""
    stored, old = store.manifest, {}
    for entry in stored.entries:
        if seeds := [s.seed for s in entry.studies(earlier=True) if store.has_results(s)]:
            old[_text(entry.identity)] = replace(entry, seeds=[], earlier_seeds=seeds)
    entries = [_entry(pairing) for pairing in experiment.pairings]
    _refuse_twins(entries)
    now, changes = _reread(experiment, store, entries, {e.info.name for e in old.values()})

    matches = [old.pop(_text(entry.identity), None) for entry in entries]
    left = {(entry.problem, entry.optimizer): entry for entry in old.values()}
    for entry, match in zip(entries, matches, strict=True):
        if before := match or left.pop((entry.problem, entry.optimizer), None):
            old.pop(_text(before.identity), None)
            changes[entry.info.name] += _differences(before.identity, entry.identity)
            entry.id, entry.info = before.id, replace(entry.info, notes=before.info.notes)
            entry.earlier_seeds = sorted(set(before.earlier_seeds) - set(entry.seeds))
    # Optimizers that this run leaves out still share the problem's label, also in MLflow.
    current = {entry.problem: entry.identity["problem"] for entry in entries}
    for before in filter(lambda entry: entry.problem in current, old.values()):
        problem = current[before.problem]
        changes[before.info.name] += _differences(before.identity["problem"], problem, "problem: ")
        before.identity = before.identity | {"problem": problem}

    found = {name: list(dict.fromkeys(texts)) for name, texts in changes.items() if texts}
    _refuse(found, keep, experiment.name)
    accepted = {name: [*stored.accepted.get(name, []), *texts] for name, texts in found.items()}
    return replace(
        stored,
        entries=entries + list(old.values()),
        official=experiment.official,
        reads=stored.reads | now,
        accepted=stored.accepted | accepted,
    )


def _reread(
    experiment: Experiment, store: Store, entries: list[Entry], with_results: set[str]
) -> tuple[dict[str, dict[str, str | None]], dict[str, list[str]]]:
    """By a problem's name: the files that its trials have read as they are now, and the changes."""
    now, changes = {}, defaultdict(list)
    for problem in experiment.problems:
        name = problem.info.name
        if not isinstance(problem, TrialProblem) or name in now:
            continue
        known = dict(store.manifest.reads.get(name, {})) if name in with_results else {}
        if store.storage_url and name not in with_results:
            for study in (s for e in entries if e.info.name == name for s in e.studies()):
                known |= store.storage.reads.get(study.key, {})
        now[name] = reads.current(problem.folder, known)
        changes[name] = [f"problem: data: {f} changed" for f in known if known[f] != now[name][f]]
    return now, changes


def _entry(pairing: Pairing) -> Entry:
    problem, identity = pairing.problem, plain(pairing.identity)
    return Entry(
        id=fingerprint.digest(_text(identity)),
        problem=problem.label,
        optimizer=pairing.optimizer,
        info=problem.info,
        budget=pairing.budget,
        reference=pairing.method.reference,
        identity=identity,
        problem_settings=plain(problem.settings),
        seeds=pairing.seeds,
    )


def _text(identity: dict[str, Any]) -> str:
    return json.dumps(identity, sort_keys=True)


def _refuse_twins(entries: list[Entry]) -> None:
    seen: dict[str, Entry] = {}
    for entry in entries:
        if (twin := seen.setdefault(entry.id, entry)) is not entry:
            raise InputError(
                f"{twin.optimizer} on {twin.problem} and {entry.optimizer} on {entry.problem} "
                "are the same studies under two names. Remove one"
            )


def _differences(old: Any, new: Any, place: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{place}{key}: ")
    elif old != new and place.startswith(("problem: code", "problem: data", "optimizer: code")):
        yield f"{place[:-2]} changed"
    elif old != new:
        yield f"{place[:-2]} was {_shown(old)}, is now {_shown(new)}"


def _shown(value: Any) -> str:
    if isinstance(value, str) and value.startswith('{"name"'):  # a distribution
        value = {k: v for k, v in json.loads(value)["attributes"].items() if v not in (None, False)}
    return "not set" if value is None else str(value)


def _refuse(changes: dict[str, list[str]], keep: bool, name: str) -> None:
    keepable = all(change.startswith(_KEEPABLE) for found in changes.values() for change in found)
    if not changes or (keep and keepable):
        return
    places = defaultdict(list)
    for problem, found in changes.items():
        for change in found:
            places[change].append(problem)
    lines = [f"  {listed(at)}: {change.removeprefix('problem: ')}" for change, at in places.items()]
    ways = "Undo the change to continue them, or start afresh beside them with --name NEW."
    if all(change.startswith("optimizer: ") for change in places):
        ways += (
            " To run only the changed optimizer anew, give it a new label, "
            "as in 'mine.py:Mine(label=second)'."
        )
    if keepable:
        ways += " If the change cannot alter any result, continue with --keep-results."
    more = [f"  and {len(lines) - 8} more"] if len(lines) > 8 else []
    head = f"the stored results of {name!r} come from a different set-up:"
    raise InputError("\n".join([head, *lines[:8], *more, f"They are untouched. {ways}"]))
