"""Which MLflow is meant, and where the embedded store is. This imports no MLflow."""

import os
import re
from pathlib import Path

import sqlalchemy

from hpo.errors import InputError
from hpo.store import urls

DATABASE = "mlflow.db"
BACKUP = "mlflow.db.backup"
ARTIFACTS = "mlartifacts"
UI_PORT = 5000
VARIABLE = "MLFLOW_TRACKING_URI"


def tracking_uri(
    given: str | None, out: Path, otherwise: str | None = None, may_skip: bool = False
) -> str | None:
    """The URI that was given, or else the environment's, or else `otherwise`.

    None stands for the embedded store in `out`, also where a URI names that very file. With
    `may_skip`, the word for no tracking at all is allowed too.
    """
    uri = given or os.environ.get(VARIABLE) or otherwise
    if not uri or is_databricks(uri) or (may_skip and uri == urls.NOWHERE):
        return uri
    if not re.match(r"[\w+-]+://", uri):
        source = "the tracking URI" if given else VARIABLE
        raise InputError(f"{source} should look like http://HOST:PORT")
    uri = urls.anchored(uri)
    return None if sqlite_file(uri) == (out / DATABASE).resolve() else uri


def is_databricks(uri: str) -> bool:
    return uri.partition("://")[0] == "databricks"


def sqlite_uri(path: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(path.resolve())).render_as_string()


def sqlite_file(uri: str) -> Path | None:
    """The file that a URI of SQLite names. None for any other URI."""
    if not uri.startswith("sqlite:///"):
        return None
    return Path(sqlalchemy.make_url(uri).database or "").resolve()
