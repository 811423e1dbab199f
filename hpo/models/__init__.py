"""Saving a final model as an MLflow folder, and predicting with one."""

import hpo.mlflow_offline  # noqa: F401
