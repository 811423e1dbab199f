"""Where the embedded store and its pages are. This imports no MLflow."""

from pathlib import Path
from urllib.parse import quote

import sqlalchemy

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"
UI_PORT = 5000


def sqlite_uri(path: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(path.resolve())).render_as_string()


def studies_page(server: str, experiment: str) -> str:
    # An experiment's bare link opens a page for generative models.
    return f"{server}/#/experiments/{experiment}/runs"


def trials_link(experiment: str, study: str) -> str:
    search = quote(f"tags.study = '{study}'")
    return f"#/experiments/{experiment}/runs?searchFilter={search}"
