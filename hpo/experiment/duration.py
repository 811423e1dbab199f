"""Lengths of time as people write them, such as `2h`, `1h 30m` and `1:30:00`."""

import re

from hpo.errors import InputError

MAX_SECONDS = 366 * 86_400
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_WORDS = "d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?"
_PART = re.compile(rf"(\d+\.?\d*|\.\d+) *({_WORDS})(?![a-z]) *")
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)")  # as Slurm writes it


def seconds(given: object) -> float:
    """The seconds of a duration. A bare number is refused, since its unit would be a guess."""
    text = str(given).strip().lower()
    if clock := _CLOCK.fullmatch(text):
        total = float(
            sum(int(n or 0) * unit for n, unit in zip(clock.groups(), _UNITS.values(), strict=True))
        )
    elif text and not _PART.sub("", text):
        total = sum(float(number) * _UNITS[unit[0]] for number, unit in _PART.findall(text))
    else:
        raise InputError(
            f"expected a length of time with its unit, as in 90s, 45m or 2h; got {given!r}"
        )
    if not 0 < total <= MAX_SECONDS:
        raise InputError(f"must be above 0 and at most a year; got {given!r}")
    return total
