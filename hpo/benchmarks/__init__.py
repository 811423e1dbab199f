"""CEC2020 and tabular HPO benchmarks."""
