"""Checking database and server URLs, and keeping their passwords out of files and messages."""

import os
import re
from urllib.parse import quote, unquote

from hpo.errors import InputError

_IN_AUTHORITY = re.compile(r"^(\w[\w+.-]*://[^:/]*):(.*)@")
_IN_QUERY = re.compile(r"(?<=[?&])\w*(?:password|pwd|token|secret)=([^&]*)&?", re.IGNORECASE)

NOWHERE = "none"


def check(storage: str | None) -> None:
    if storage and not re.match(r"[\w+]+://", storage):
        raise InputError("the storage should look like postgresql://USER@HOST/DATABASE")


def anchored(url: str) -> str:
    """The URL with a relative SQLite path made absolute, so that it works from any directory."""
    return re.sub(r"^sqlite:///(?!/)", lambda _: f"sqlite:///{quote(os.getcwd())}/", url)


def without_password(url: str) -> str:
    return _IN_AUTHORITY.sub(r"\1@", _IN_QUERY.sub("", url).rstrip("?&"))


def explain(error: BaseException, *urls: str | None) -> str:
    """The gist of a library's error, with the passwords of `urls` blanked."""
    text = str(error)
    for url in filter(None, urls):
        found = _IN_AUTHORITY.match(_IN_QUERY.sub("", url))
        # A library that cuts a password at a stray @ would print its tail as the host.
        parts = [found[2], *found[2].split("@")] if found else []
        for secret in filter(None, parts + _IN_QUERY.findall(url)):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return (text.strip().splitlines() or [type(error).__name__])[0][:400]
