"""MLflow's own server, on loopback, over the embedded store."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

from hpo.errors import HpoError
from hpo.tracking.places import ARTIFACTS, DATABASE, sqlite_uri, studies_page

_HOST = "127.0.0.1"


@dataclass
class Server:
    process: "subprocess.Popen[bytes]"
    port: int

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}"

    def get(self, path: str) -> bytes:
        with closing(HTTPConnection(_HOST, self.port, timeout=60)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read()

    def page(self, name: str) -> str:
        path = f"/api/2.0/mlflow/experiments/get-by-name?experiment_name={quote(name)}"
        found = json.loads(self.get(path)).get("experiment")
        return studies_page(self.url, found["experiment_id"]) if found else self.url


@contextmanager
def serve(out: Path, port: int) -> Iterator[Server]:
    """Run MLflow's server over the store in `out` for the block, which starts once it answers."""
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise HpoError(f"cannot use port {port}: {error}. Choose another with --port") from None
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", _HOST, "--port", str(port)]
    command += ["--backend-store-uri", sqlite_uri(out / DATABASE)]
    command += ["--artifacts-destination", (out / ARTIFACTS).resolve().as_uri()]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    log = out / "mlflow.server.log"
    with log.open("wb") as file:
        process = subprocess.Popen(
            command, env=environment, cwd=out, stdout=file, stderr=file, process_group=0
        )
    server = Server(process, port)
    try:
        while process.poll() is None:
            with suppress(OSError):
                server.get("/health")
                break
            time.sleep(0.1)
        else:
            raise HpoError(f"MLflow's server did not start. See {log}")
        yield server
    finally:
        # The server proper is a child of the process that we started.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()
