"""CEC2020 and tabular HPO benchmarks."""

from hpo.benchmarks.cec import cec2020

__all__ = ["cec2020"]
