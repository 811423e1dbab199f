"""Stored JSON: its format version, and the key under which each attribute is stored.

The keys on the left are the format, and never change. An attribute on the right may be renamed.
"""

import json
from collections.abc import Mapping
from typing import Any

from hpo.errors import InputError

FORMAT = 1

# experiment.json. Its `entries` are written in manifest.py.
EXPERIMENT = {
    "name": "name",
    "id": "id",
    "official": "official",
    "storage": "stored_storage_url",
    "tracking_uri": "tracking_uri",
    "versions": "versions",
    "reads": "reads",
    "accepted": "accepted",
}
STUDY = {
    "id": "id",
    "problem": "problem",
    "optimizer": "optimizer",
    "budget": "budget",
    "reference": "reference",
    "identity": "identity",
}
PROBLEM = {
    "name": "name",
    "direction": "direction",
    "benchmark": "benchmark",
    "optimum": "optimum",
    "scale": "scale",
    "floor": "floor",
    "measure": "measure",
    "notes": "notes",
}
# study.json
RECORD = {"finished": "finished", "error": "error", "metrics": "metrics"}
COUNTS = {
    "evaluations": "evaluations",
    "iterations": "iterations",
    "failures": "failures",
    "pruned": "pruned",
    "repeats": "repeats",
    "reused": "reused",
    "random_fallbacks": "random_fallbacks",
    "optimizer_seconds": "optimizer_seconds",
}
# An Optuna trial's user attribute "hpo" and its system attribute "hpo".
TRIAL_USER = {"started": "started", "seconds": "seconds", "error": "error"}
TRIAL_SYSTEM = {"marks": "pruner_state", "reused": "reused"}


def dump(thing: object, fields: Mapping[str, str]) -> dict[str, Any]:
    """An object's attributes under their stored keys."""
    return {key: getattr(thing, attribute) for key, attribute in fields.items()}


def load(stored: Mapping[str, Any], fields: Mapping[str, str]) -> dict[str, Any]:
    """Stored values by attribute. An attribute that is newer than the file is left out."""
    return {attribute: stored[key] for key, attribute in fields.items() if key in stored}


def read_versioned(text: bytes) -> dict[str, Any]:
    """The content of a JSON file, if this release can read its format."""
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
