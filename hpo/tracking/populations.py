"""Population states as CSV, which MLflow's pages show as a table."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hpo.records import Snapshot


def as_csv(snapshots: Sequence[Snapshot]) -> bytes:
    """A row per individual: its value as minimised, and its place in the cube [-1, 1]^D."""
    sizes = [len(snapshot.f) for snapshot in snapshots]
    x = np.concatenate([snapshot.x for snapshot in snapshots], dtype=np.float32)
    columns = {
        "generation": np.repeat([snapshot.iteration for snapshot in snapshots], sizes),
        "evaluations": np.repeat([snapshot.evaluations for snapshot in snapshots], sizes),
        "individual": np.concatenate([np.arange(size) for size in sizes]),
        "f": np.concatenate([snapshot.f for snapshot in snapshots]),
        **{f"x{n}": column for n, column in enumerate(x.T)},
    }
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()
