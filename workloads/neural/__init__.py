"""The layers, training loop and workload base class that the PyTorch workloads share."""
