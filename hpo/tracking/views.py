"""The columns and the order of MLflow's lists of runs, and the links that open them."""

from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

from hpo.goal import Goal
from hpo.tracking.mlflow_internals import VIEW_KEY, VIEW_TAG

View = dict[str, Any]
_KEY = "studies"  # for the trials' view too, since an experiment has only one of ours
TAG = VIEW_TAG + _KEY
AS_LOSS = "best_as_loss"
"""The metric that sorts studies best first, where their problems have different directions."""
_SCORES = ("best_value", "error", "regret", "test_accuracy")
_MOST_PARAMETERS = 50


def of_studies(goals: Collection[Goal]) -> View:
    columns = [f"tags.`{name}`" for name in ("problem", "optimizer", "progress")]
    columns += ["attributes.`Models`", *(f"metrics.`{name}`" for name in _SCORES)]
    order = _order("best_value", goals) or _order(AS_LOSS, [Goal()])
    if order["orderByKey"] not in columns:
        columns.append(order["orderByKey"])
    # By default a chart leaves out all but the first ten runs or groups.
    return {"selectedColumns": columns, "runsHiddenMode": "SHOW_ALL", **order}


def of_trials(goals: Collection[Goal], numeric: Mapping[str, bool]) -> View:
    """`numeric` tells by each parameter's key whether it has a metric, which sorts as a number."""
    columns = ["tags.`problem`", "tags.`state`", "metrics.`value`"]
    for key in sorted(numeric)[:_MOST_PARAMETERS]:
        columns.append(f"metrics.`param.{key}`" if numeric[key] else f"params.`{key}`")
    return {"selectedColumns": columns, **_order("value", goals)}


def _order(metric: str, goals: Collection[Goal]) -> View:
    """The order with the best first. Empty if the goals disagree on that."""
    directions = {goal.ascending for goal in goals}
    if len(directions) != 1:
        return {}
    return {"orderByKey": f"metrics.`{metric}`", "orderByAsc": directions.pop()}


def plain_link(experiment: str) -> str:
    """The link to a list of runs in the browser's own view, which `hpo ui` sets to ours."""
    # An experiment's bare link opens pages for generative models.
    return f"#/experiments/{experiment}/runs?workflowType=machine_learning"


def saved_link(experiment: str) -> str:
    """The link to a list of runs in our view, on any server."""
    return f"{plain_link(experiment)}&{VIEW_KEY}={_KEY}"


def trials_link(experiment: str, study: str, goal: Goal) -> str:
    """The link to a study's trials, with the best first."""
    order = f"orderByKey=metrics.%60value%60&orderByAsc={str(goal.ascending).lower()}"
    search = quote(f"tags.study = '{study}'")
    return f"{plain_link(experiment)}&{order}&searchFilter={search}"
