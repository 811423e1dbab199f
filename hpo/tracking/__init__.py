"""MLflow, as a copy of the stored results."""
