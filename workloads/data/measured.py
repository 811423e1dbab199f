"""Code that cuts a user's recordings into labelled windows, grouped for splitting."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpo.errors import InputError, at

from . import files, units
from .channels import Recording, aligned
from .dataset import Index, Origin, Signals
from .names import numbered, some, span
from .recordings import Reader
from .windows import windows


def windowed(
    path: Path,
    window: int | None,
    stride: int | None,
    channels: Sequence[int | str] | None,
    rate: float | None,
    bounds: tuple[int, int],
) -> Signals:
    """Read the recordings at `path`, and cut them into labelled windows.

    `bounds` are the shortest window that the workload can use, and its default window.
    """
    reader = Reader(channels or ())
    recordings = reader.read(path)
    with at(path):
        recordings = aligned(recordings, None, by_name=not channels)
        y, classes, notes = numbered(one.label for one in recordings)
        units.check_classes(classes)
        groups = _groups(recordings, notes)
        plan = units.plan(y, groups)
        lengths = [one.x.shape[1] for one in recordings]
        pieces = [
            (r, i, start, stop)
            for r, length in enumerate(lengths)
            for i, (start, stop) in enumerate(plan.pieces(r, length))
        ]
        sizes = np.array([stop - start for _, _, start, stop in pieces])
        window = _window(window, bounds, recordings[pieces[sizes.argmin()][0]], int(sizes.min()))
        stride = stride or window
        counts = (sizes - window) // stride + 1
        with at(f"{counts.sum():,} windows of {window:,} samples, every {stride:,}"):
            files.check_size(4 * int(counts.sum()) * window * len(recordings[0].x))
        rate = rate or _common_rate(recordings)

    x = np.concatenate([windows(recordings[r].x[:, a:b], window, stride) for r, _, a, b in pieces])
    source = np.repeat([r for r, *_ in pieces], counts)
    outer, runs = (np.repeat(n, counts) for n in plan.units([piece[:2] for piece in pieces]))
    items, names, item = source, [one.name for one in recordings], "recordings"
    if units.BLOCK in plan.inner:  # no recording is held out whole, so each window is an answer
        items, item = np.arange(len(x)), "windows"
        names = [
            f"{recordings[r].name}[{first}:{first + window}]"
            for r, _, start, stop in pieces
            for first in range(start, stop - window + 1, stride)
        ]

    titles = next((one.channels for one in recordings if one.channels), ())
    grouped = any(one.group for one in recordings)
    unused = 1 - (window + (counts - 1) * min(stride, window)).sum() / sizes.sum()
    lines = [
        f"Read {path.name}: {len(classes)} classes ({some(classes, 30)}), "
        f"{len(recordings):,} recordings ({span(np.bincount(y))} per class)"
        + (f" in {len(set(groups.tolist())):,} groups" if grouped else "")
        + f", {x.shape[1]} {'channels' if x.shape[1] > 1 else 'channel'}"
        + (f" ({some(titles, 12)})" if titles else "")
        + f", {span(lengths)} samples "
        + (f"at {rate:,.10g} Hz." if rate else "at an unknown rate (set `rate`)."),
        *reader.remarks(),
        *notes,
        f"{len(x):,} windows of {window:,} samples, every {stride:,}"
        + (f"; {unused:.1%} of the samples fall in none." if unused else "."),
        *plan.notes(classes, grouped),
    ]
    rates = set(filter(None, [rate, *(one.rate for one in recordings)]))
    origin = Origin(items, np.array(names), outer, item, tuple(lines), tuple(sorted(rates)))
    return Signals(x, y[source], runs, classes, rate or 1.0, titles, None, origin)


def _common_rate(recordings: list[Recording]) -> float | None:
    known = sorted((one.rate, one.name) for one in recordings if one.rate)
    if known and known[-1][0] > 1.02 * known[0][0]:
        (low, first), (high, second) = known[0], known[-1]
        raise InputError(
            f"{first} is sampled at {low:g} Hz, but {second} at {high:g} Hz. Resample them, or "
            "set `rate` if the files are wrong"
        )
    return known[len(known) // 2][0] if known else None


def _window(given: int | None, bounds: tuple[int, int], shortest: Recording, size: int) -> int:
    if given is not None and given < bounds[0]:
        raise InputError(f"this workload needs a window of at least {bounds[0]} samples")
    window = given or max(min(bounds[1], size), bounds[0])
    if window > size:
        length = shortest.x.shape[1]
        cut = f", cut into blocks of {size:,} for want of other recordings" if size < length else ""
        raise InputError(
            f"{shortest.name} has {length:,} samples{cut}: too few for a window of {window:,}. "
            + ("Lower `window`" if size >= bounds[0] else "For single rows, use `tabular`")
        )
    return window


def _groups(recordings: list[Recording], notes: list[str]) -> Index:
    """The group number of each recording.

    Identical recordings share a group, so that a model is not tested on a copy of its training
    data.
    """
    groups, _, merged = numbered(one.group or "" for one in recordings)
    notes += merged
    alone = np.array([not one.group for one in recordings])
    groups[alone] = groups.max() + 1 + np.arange(alone.sum())
    seen: dict[bytes, int] = {}
    copies, links = [], []
    thinned = [one.x[:, :: one.x.shape[1] // 4 + 1].tobytes() for one in recordings]
    alike = Counter(thinned)
    for n, one in enumerate(recordings):
        if alike[thinned[n]] == 1:
            continue
        first = seen.setdefault(hashlib.sha256(one.x.tobytes()).digest(), n)
        if first != n:
            copies.append(f"{one.name} = {recordings[first].name}")
            links.append((groups[n], groups[first]))
    if copies:
        from scipy.sparse import coo_array, csgraph

        graph = coo_array((np.ones(len(links)), np.array(links).T), shape=(groups.max() + 1,) * 2)
        groups = csgraph.connected_components(graph)[1][groups]
        notes.append(f"Identical recordings are kept together: {some(copies, 3)}.")
    return groups
