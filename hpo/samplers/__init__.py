"""The Optuna adapter."""
