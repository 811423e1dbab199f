"""Everything undocumented in MLflow that this package relies on. Each has a test of its own."""

import json
import os
import warnings
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

# An experiment's tag of this prefix holds a view of its runs, which a link selects by this key.
VIEW_TAG, VIEW_KEY = "mlflow.sharedViewState.", "viewStateShareKey"
# Where a browser keeps its own view of an experiment, whose id goes between the braces.
BROWSER_VIEW = 'MLflowLocalStorage-1.1-ExperimentPage-["{}"]-ReactComponentState'
# A browser's settings: lists load as many runs as they can, since a group's mean covers only the
# loaded ones. The assistant's panel does not open over the columns, and a run opens among the pages
# for training.
BROWSER_SETTINGS = {
    "runs_page.page_size_v0": "500",
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",
    "mlflow.workflowType_v1": '"machine_learning"',
}
# The experiment's tag that opens the pages for training runs, not those for generative models.
CLASSIC_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}
# The tables and columns of a database store that say where files are.
ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
# And those that hold a model's description.
NOTE_COLUMNS = (("logged_model_tags", "tag_value"), ("model_versions", "description"))
# The tag that a logged model gets once it is registered.
REGISTERED = "mlflow.modelVersions"
# How the error begins with which MLflow refuses a database of another of its releases.
OTHER_SCHEMA = "Detected out-of-date database schema"


def artifact_repository(artifact_uri: str, tracking_uri: str) -> Any:
    """Where a run's files go. The client's own call reads the whole run back to find that."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(artifact_uri, tracking_uri)


def saved_view(name: str, created: int, state: Mapping[str, Any]) -> str:
    """A view as the value of an experiment's tag, in the form that the menu of views lists."""
    return json.dumps({"name": name, "createdAt": created, "state": json.dumps(state)})


def view_state(saved: str) -> str | None:
    """The state within a `saved_view`, as a browser keeps it. None if the tag is no such view."""
    try:
        return json.dumps(json.loads(json.loads(saved)["state"]))
    except (ValueError, KeyError, TypeError):
        return None


def server_app(database_uri: str, artifacts_uri: str) -> Any:
    """The web application that `mlflow server` runs. A process can have only one."""
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = database_uri
    os.environ["_MLFLOW_SERVER_SERVE_ARTIFACTS"] = "true"
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = "mlflow-artifacts:/"
    os.environ["_MLFLOW_SERVER_ARTIFACT_DESTINATION"] = artifacts_uri
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    with warnings.catch_warnings(action="ignore"):  # about its own use of Starlette
        from mlflow.server.fastapi_app import app

    return app


def index_page() -> str:
    """The HTML that starts MLflow's pages."""
    return (files("mlflow") / "server/js/build/index.html").read_text("utf-8")
