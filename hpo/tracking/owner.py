"""Letting only the account that started a server in.

Linux lists which account owns each end of a connection on loopback. So there is no password to
type, and no token that could leak through a command line or through a cookie, which a browser
sends to every port.
"""

import os
import socket
import sys
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

SOCKETS = Path("/proc/net/tcp")
_ESTABLISHED = "01"  # a socket that its process has closed is listed as root's
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
Address = tuple[str, int]


class OwnerOnly:
    """A web application that answers only this process's account, and root."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_owner(scope):
            await self._app(scope, receive, send)
        else:
            refusal = PlainTextResponse("Only the account that started `hpo ui` gets in.\n", 403)
            await refusal(scope, receive, send)


def _is_owner(scope: Scope) -> bool:
    if not scope["client"] or _is_foreign_page(Headers(scope=scope)):
        return False
    return account(scope["client"], scope["server"]) in (0, os.geteuid())


def _is_foreign_page(headers: Headers) -> bool:
    """Whether another site's page asks. MLflow trusts any on this machine, whoever serves it."""
    if "origin" not in headers or headers.get("sec-fetch-site") == "same-origin":
        return False
    return headers["origin"].partition("://")[2] != headers.get("host")


def account(client: Address, server: Address) -> int | None:
    """The user id at the client's end of an open connection within this machine."""
    for table, prefix in ((SOCKETS, b""), (SOCKETS.with_name("tcp6"), _IPV4_IN_IPV6)):
        wanted = [_listed(prefix, *client), _listed(prefix, *server), _ESTABLISHED]
        if table.exists():
            with table.open() as lines:
                for cells in map(str.split, lines):
                    if cells[1:4] == wanted and cells[9] != "0":
                        return int(cells[7])
    return None


def _listed(prefix: bytes, host: str, port: int) -> str:
    """An address as the kernel writes it: words of four bytes, each in this processor's order."""
    packed = prefix + socket.inet_aton(host)
    words = (int.from_bytes(packed[n : n + 4], sys.byteorder) for n in range(0, len(packed), 4))
    return f"{''.join(f'{word:08X}' for word in words)}:{port:04X}"
