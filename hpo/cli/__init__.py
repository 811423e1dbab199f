"""The hpo command."""
