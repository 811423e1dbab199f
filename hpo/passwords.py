"""Blanking the passwords in URLs, wherever a setting is shown or stored.

`blank` goes by a URL's form alone, so it gives the same in every run and suits identities.
`conceal` is for what trials print and raise, where a setting's password may stand by itself.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO
from urllib.parse import unquote

BLANK = "***"
_IN_AUTHORITY = re.compile(
    r"""
    (?P<before> ://[^\s:/\[]*: )
    (?! (?:\d{1,5} | \{\w+\} | \$\w+) (?:[/\s"] | [?;]\w+= | ,[\w.-]+:) )  # a port, and an @ later
    (?P<password> (?:[^\s@]{1,4096} | [^\n@/"']{1,256}) (?:@[^\s@/?"]*)* )
    (?P<after> @ )
    """,
    re.VERBOSE,
)
_URL = re.compile(r"://\S+")
_IN_QUERY = re.compile(
    r"""
    (?P<before> [?&;] (?:[\w-]{0,40} (?:password|passwd|pwd|token|secret|api[_-]?key|signature)
                         | sig) = )
    (?! \*\*\*[)\]}',.:] )  # blanked before, and now within a sentence
    (?P<password> (?:(?!;\w+=) [^&"])+ (?<![)\]}',;\\]) )  # what closes a label is no part of it
    (?P<after>)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BLANKED = rf"\g<before>{BLANK}\g<after>"
_SHORTEST_ALONE = 4  # a shorter password cannot be told from other words and numbers
_remembered: set[str] = set()


def blank(value: Any) -> Any:
    """A text, or the texts within lists and mappings, with the password of each URL as ***."""
    return _each_text(_blank, value)


def conceal(value: Any) -> Any:
    """Like `blank`, and also without any remembered password that stands outside a URL."""
    return _each_text(_conceal, value)


def find(value: Any) -> Iterator[re.Match[str]]:
    """Each place that `blank` changes, with the groups `before`, `password` and `after`."""
    if isinstance(value, Mapping):
        yield from find(list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find(item)
    elif isinstance(value, str) and "://" in value:
        places = list(_IN_AUTHORITY.finditer(value))
        for url in _URL.findall(value):
            places += _IN_QUERY.finditer(url)
        yield from (place for place in places if place["password"] != BLANK)


def remember(value: Any) -> None:
    """Have `conceal` know the passwords in these settings, for the life of this process."""
    for place in find(value):
        forms = place["password"], unquote(place["password"])
        _remembered.update(form for form in forms if len(form) >= _SHORTEST_ALONE)


@contextmanager
def concealed_output() -> Iterator[None]:
    """Conceal what this process prints, which includes the lines that Ray passes on."""
    if not _remembered:
        yield
        return
    with redirect_stdout(_Concealing(sys.stdout)), redirect_stderr(_Concealing(sys.stderr)):
        yield


def _each_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {blank(key): _each_text(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_each_text(change, item) for item in value)
    return change(value) if isinstance(value, str) else value


def _blank(text: str) -> str:
    if "://" not in text:
        return text
    text = _IN_AUTHORITY.sub(_BLANKED, text)
    return _URL.sub(lambda url: _IN_QUERY.sub(_BLANKED, url[0]), text)


def _conceal(text: str) -> str:
    text = _blank(text)
    for password in sorted(_remembered, key=len, reverse=True):
        if password in text:
            text = re.sub(rf"(?<![\w.]){re.escape(password)}(?!\w)", BLANK, text)
    return text


class _Concealing:
    """A stream that conceals what is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(conceal(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
