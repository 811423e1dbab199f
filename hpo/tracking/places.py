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
    return f"{server}/{_runs(experiment, 'best_value', ascending=True)}"


def trials_link(experiment: str, study: str, direction: str) -> str:
    """The best trial comes first."""
    search = quote(f"tags.study = '{study}'")
    return f"{_runs(experiment, 'value', direction == 'minimize')}&searchFilter={search}"


def _runs(experiment: str, metric: str, ascending: bool) -> str:
    # A bare link opens pages for generative models, and shows a metric only if sorted by it.
    order = f"orderByKey=metrics.%60{metric}%60&orderByAsc={str(ascending).lower()}"
    return f"#/experiments/{experiment}/runs?workflowType=machine_learning&{order}"
