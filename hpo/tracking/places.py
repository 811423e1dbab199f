"""Where the embedded store and its pages are. This imports no MLflow."""

import json
from pathlib import Path
from urllib.parse import quote

import sqlalchemy

from hpo.goal import Goal
from hpo.tracking.mlflow_internals import VIEW_KEY, VIEW_TAG

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"
UI_PORT = 5000
_VIEW = "studies"
_METRICS = ("best_value", "error", "regret", "test_accuracy", "evaluations")


def sqlite_uri(path: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(path.resolve())).render_as_string()


def studies_view(goal: Goal) -> tuple[str, str]:
    """The experiment's tag that gives the page of studies its columns, and the best first."""
    columns = [f"tags.`{name}`" for name in ("problem", "optimizer", "seed")]
    columns += ["attributes.`Models`", *(f"metrics.`{name}`" for name in _METRICS)]
    order = {"orderByKey": "metrics.`best_value`", "orderByAsc": goal.ascending}
    return VIEW_TAG + _VIEW, json.dumps({"selectedColumns": columns, **order})


def studies_page(server: str, experiment: str) -> str:
    return f"{server}/{_runs(experiment)}&{VIEW_KEY}={_VIEW}"


def trials_link(experiment: str, study: str, goal: Goal) -> str:
    """The link to a study's trials, with the best first."""
    order = f"orderByKey=metrics.%60value%60&orderByAsc={str(goal.ascending).lower()}"
    search = quote(f"tags.study = '{study}'")
    return f"{_runs(experiment)}&{order}&searchFilter={search}"


def _runs(experiment: str) -> str:
    # An experiment's bare link opens pages for generative models.
    return f"#/experiments/{experiment}/runs?workflowType=machine_learning"
