"""The `analog-filter` workload, which finds drifted parts of a filter with ATFCNN."""
