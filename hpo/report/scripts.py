"""Scripts, styles and data inside a page that loads nothing."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path


@cache
def source(*names: str) -> str:
    """These files of the package, joined, without their indentation and lines of comment."""
    texts = (Path(__file__).with_name(name).read_text("utf-8") for name in names)
    lines = (line.strip() for text in texts for line in text.splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("//"))


@cache
def policy(script: str) -> str:
    """A content security policy under which nothing is loaded, and only this script runs."""
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
        f"script-src 'sha256-{digest}'"
    )


def data(content: object) -> str:
    """JSON for a script element, which no text in it can end."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
