"""Fetching a model by its address in MLflow."""

from contextlib import nullcontext
from pathlib import Path

import mlflow
from mlflow.exceptions import MlflowException

from hpo.errors import InputError
from hpo.store import urls
from hpo.store.manifest import MANIFEST
from hpo.tracking import places
from hpo.tracking.connection import Connection
from hpo.tracking.sync import Say


def download(address: str, tracking_uri: str | None, out: Path, scratch: str, say: Say) -> Path:
    """The model's folder. Without a tracking URI, it is looked up in the store in `out`."""
    uri = places.tracking_uri(tracking_uri, out)
    try:
        connection = _connect(uri, out, say)
        if not connection and address.startswith(("runs:", "models:")):
            raise InputError(
                f"say where {address} is, as in --tracking-uri sqlite:///out/mlflow.db"
            )
        with connection.as_default() if connection else nullcontext():
            folder = Path(mlflow.artifacts.download_artifacts(address, dst_path=scratch))
    except MlflowException as error:
        cause = urls.explain(error, uri, address)
        raise InputError(f"cannot fetch {urls.without_password(address)}: {cause}") from None
    if not (folder / "MLmodel").exists():
        raise InputError("that address is not a model's")
    return folder


def _connect(uri: str | None, out: Path, say: Say) -> Connection | None:
    if uri is None:
        return Connection(None, out, say) if (out / places.DATABASE).exists() else None
    file = places.sqlite_file(uri)
    if file and not file.exists():
        raise InputError(f"{file} does not exist")  # MLflow would create it
    if file and file.name == places.DATABASE and any(file.parent.glob(f"*/{MANIFEST}")):
        return Connection(None, file.parent, say)  # an embedded store, which may have been moved
    return Connection(uri, out, say)
