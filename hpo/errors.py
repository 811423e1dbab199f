"""Errors that are shown to the user as a message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class HpoError(Exception):
    """The work cannot go on; the message says why and what to do."""


class InputError(HpoError, ValueError):
    """Something that the user wrote or supplied is wrong."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one or else all of them."""
    by_case = {option.lower(): option for option in known}
    near = get_close_matches(str(name).lower(), by_case, n=1)
    if near:
        return InputError(f"unknown {kind} {name!r}. Did you mean {by_case[near[0]]!r}?")
    return InputError(f"unknown {kind} {name!r}. Known: {', '.join(by_case.values()) or 'none'}.")


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put `place` before the message of an InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__
