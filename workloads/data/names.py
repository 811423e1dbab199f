"""Helpers that normalise and match the names of classes, groups and columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from hpo.errors import InputError, unknown

from .dataset import Index


def tidy(name: object) -> str:
    """Normalise a name's accents and blanks, and write a whole number such as 3.0 as 3."""
    text = " ".join(unicodedata.normalize("NFC", str(name)).replace("\u200b", "").split())
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


def fold(name: object) -> str:
    """A key under which spellings of one name are equal, whatever their letter case."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold().removesuffix(".")


def natural(name: str) -> list[str]:
    """A sort key that puts F2 before F10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", fold(name))]


def numbered(
    names: Iterable[object], times: Sequence[int] = ()
) -> tuple[Index, tuple[str, ...], list[str]]:
    """Number the distinct names, treating different spellings of a name as one.

    Returns a number per name, the distinct names in order, and a note on each merged spelling.

    The commonest spelling wins. `times` says how often each name occurs, if they are distinct.
    """
    given = list(names)
    spellings: dict[str, list[str]] = {}
    counts = Counter(dict(zip(given, times, strict=True)) if times else given)
    for name, _ in counts.most_common():
        spellings.setdefault(fold(name), []).append(tidy(name))
    order = {key: i for i, key in enumerate(sorted(spellings, key=natural))}
    number = {name: order[fold(name)] for name in counts}
    notes = [
        f"{' and '.join(map(repr, dict.fromkeys(same)))} are taken as one name."
        for same in spellings.values()
        if len(set(same)) > 1
    ]
    codes = np.fromiter(map(number.__getitem__, given), np.intp, len(given))
    return codes, tuple(spellings[key][0] for key in order), notes


def position(name: str, names: Sequence[str], kind: str) -> int:
    """The index of `name` in `names`. An exact match wins over one in another letter case."""
    exact, folded = tidy(name), fold(name)
    found = [i for i, other in enumerate(names) if other == exact]
    found = found or [i for i, other in enumerate(names) if fold(other) == folded]
    if not found:
        raise unknown(kind, name, filter(None, names[:100]))
    if len(found) > 1:
        raise InputError(f"there is more than one {kind} named {name!r}")
    return found[0]


def some(names: Iterable[object], most: int = 6) -> str:
    """Join the first `most` names for a message, and say how many more there are."""
    listed = list(map(str, names))
    rest = len(listed) - most
    return ", ".join(listed[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def span(values: Iterable[int]) -> str:
    counts = list(values)
    return f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")
