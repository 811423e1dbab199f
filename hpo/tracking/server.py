"""MLflow's own web application over the embedded store, on loopback and in this process."""

import json
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from mlflow import MlflowClient
from starlette.concurrency import run_in_threadpool
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from hpo.errors import HpoError
from hpo.tracking import mlflow_internals, owner, views
from hpo.tracking.embedded import EmbeddedStore

HOST = "127.0.0.1"
# It sets each view once, so that the columns and charts that the user then chooses are kept.
_SET_VIEWS = """<script>
for (const [key, state, version] of {views}) {{
  if (localStorage.getItem("hpo " + key) !== version) {{
    localStorage.setItem(key, state);
    localStorage.setItem("hpo " + key, version);
  }}
}}
</script>"""


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise HpoError(f"cannot use port {port}: {error}. Choose another with --port") from None


@contextmanager
def serve(store: EmbeddedStore, listener: socket.socket, everyone: bool) -> Iterator[None]:
    """Answer at `listener` during the block. As a thread, the server cannot outlive the process."""
    if not (everyone or owner.SOCKETS.exists()):
        raise HpoError("this system does not tell accounts apart. Let all in with --everyone")
    app = mlflow_internals.server_app(store.uri, store.artifacts.as_uri())
    app = _WithViews(app, MlflowClient(store.uri))
    log = logging.FileHandler(store.out / "mlflow.server.log", "w")
    for name in ("mlflow", "uvicorn", "mlflow.server"):
        logging.getLogger(name).handlers = [log]
        logging.getLogger(name).propagate = False
    config = uvicorn.Config(
        app if everyone else owner.OwnerOnly(app),
        log_config=None,
        ws="none",
        proxy_headers=False,  # or a client could name another's address as its own
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.02)
            if not thread.is_alive():
                raise HpoError(f"MLflow's server did not start. See {log.baseFilename}")
        yield
    finally:
        server.should_exit = True
        thread.join(3)
        store.back_up()  # with the notes and the registered models of this visit


class _WithViews:
    """Gives the browser our views as its own. MLflow drops a linked view on Back and on reload."""

    def __init__(self, app: ASGIApp, client: MlflowClient) -> None:
        self._app, self._client = app, client

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == "/":
            headers = {"Cache-Control": "no-store", "X-Frame-Options": "SAMEORIGIN"}
            await HTMLResponse(await run_in_threadpool(self._page), 200, headers)(
                scope, receive, send
            )
        else:
            await self._app(scope, receive, send)

    def _page(self) -> str:
        found = [(key, text, text) for key, text in mlflow_internals.BROWSER_SETTINGS.items()]
        for experiment in self._client.search_experiments():
            saved = experiment.tags.get(views.TAG, "")
            if state := mlflow_internals.view_state(saved):
                key = mlflow_internals.BROWSER_VIEW.format(experiment.experiment_id)
                found.append((key, state, saved))
        script = _SET_VIEWS.format(views=json.dumps(found).replace("<", "\\u003c"))
        return mlflow_internals.index_page().replace("<head>", f"<head>{script}", 1)
