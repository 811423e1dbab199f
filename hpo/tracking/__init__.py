"""MLflow, as a copy of the stored results."""

import hpo.mlflow_offline  # noqa: F401
