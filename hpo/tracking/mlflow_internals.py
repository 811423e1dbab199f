"""Everything undocumented in MLflow that this package relies on. Each has a test of its own."""

from typing import Any

# An experiment's tag of this prefix holds a view of its runs, which a link selects by this key.
VIEW_TAG, VIEW_KEY = "mlflow.sharedViewState.", "viewStateShareKey"
# The experiment's tag that opens the pages for training runs, not those for generative models.
CLASSIC_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}


def artifact_repository(artifact_uri: str, tracking_uri: str) -> Any:
    """Where a run's files go. The client's own call reads the whole run back to find that."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(artifact_uri, tracking_uri)
