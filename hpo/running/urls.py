"""Passwords in URLs are used to connect, and go nowhere else."""

import re
from urllib.parse import unquote

_IN_AUTHORITY = re.compile(r"^(\w[\w+.-]*://[^:/@]*):(.*)@")
_IN_QUERY = re.compile(r"(?<=[?&])\w*(?:password|pwd|token|secret)=([^&]*)&?", re.IGNORECASE)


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
