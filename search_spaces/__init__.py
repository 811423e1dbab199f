"""One search-space file per workload."""
