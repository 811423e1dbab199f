"""The results folder, and the Optuna storage that holds its trials."""
