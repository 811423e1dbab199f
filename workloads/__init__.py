"""The built-in fault-diagnosis workloads, and the code that they share."""
