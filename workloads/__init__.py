"""Fault-diagnosis workloads and what they share."""
