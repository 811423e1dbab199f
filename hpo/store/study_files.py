"""A study's folder: study.json, and its trials and populations as Arrow files."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from optuna.distributions import CategoricalDistribution, distribution_to_json, json_to_distribution

from hpo.errors import at
from hpo.records import Columns, Counts, Record, Snapshot, Study, Trace
from hpo.store import manifest
from hpo.store.manifest import plain, read_versioned
from hpo.trial import Space

HEAD = "study.json"
Files = dict[str, bytes]
_AS_JSON = {b"encoding": b"json"}
_OPTIONS = pa.ipc.IpcWriteOptions(use_threads=False)


def encode(record: Record) -> Files:
    """The files of a study by name. study.json comes last, so whoever sees it sees the rest."""
    counts = manifest.dump(record.trace.counts, manifest.COUNTS)
    head = {"format": manifest.FORMAT, **manifest.dump(record, manifest.RECORD), "counts": counts}
    if not record.span:
        del head["span"]
    files = {"trials.arrow": _bytes(_trials_table(record.trace.trials))}
    if record.trace.populations:
        table = _populations_table(record.trace.populations)
        space = {"space": _dump_space(record.trace.space)}
        files["populations.arrow"] = _bytes(table.replace_schema_metadata(space))
    if record.diagnostics:
        files["diagnostics.json"] = json.dumps(plain(dict(record.diagnostics))).encode()
    return files | {HEAD: json.dumps(plain(head)).encode()}


def read_head(folder: Path) -> dict[str, Any] | None:
    """The content of a study's study.json, if it has one yet."""
    with at(folder / HEAD):
        return read_versioned((folder / HEAD).read_bytes()) if (folder / HEAD).exists() else None


def is_done(head: dict[str, Any] | None) -> bool:
    """Whether a study needs no more work. One that ended in an error is tried again."""
    return bool(head and head["finished"] and not head["error"])


def decode(study: Study, folder: Path, details: bool) -> Record | None:
    """A study as its files have it, with populations and diagnostics if `details`."""
    if not (head := read_head(folder)):
        return None
    populations, diagnostics = folder / "populations.arrow", folder / "diagnostics.json"
    trace = Trace(
        _columns(_table(folder / "trials.arrow")),
        counts=Counts(**manifest.load(head["counts"], manifest.COUNTS)),
    )
    if details and populations.exists():
        table = _table(populations)
        trace.populations = _snapshots(table)
        trace.space = _load_space((table.schema.metadata or {}).get(b"space", b"{}"))
    found = json.loads(diagnostics.read_bytes()) if details and diagnostics.exists() else {}
    return Record(study, trace, diagnostics=found, **manifest.load(head, manifest.RECORD))


def _bytes(table: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema, options=_OPTIONS) as writer:
        writer.write_batch(table)
    return sink.getvalue().to_pybytes()


def _table(path: Path) -> pa.RecordBatch:
    return pa.ipc.open_file(path.read_bytes()).get_batch(0)


def _trials_table(columns: Columns) -> pa.RecordBatch:
    schema, arrays = [], []
    for name, column in columns.items():
        # An Arrow column has one type, but the choices of a parameter need not.
        mixed = column.dtype == object and name != "state"
        array = pa.array([json.dumps(v) for v in plain(column)] if mixed else column)
        schema.append(pa.field(name, array.type, metadata=_AS_JSON if mixed else None))
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(schema))


def _columns(table: pa.RecordBatch) -> Columns:
    return {
        field.name: np.array([json.loads(text) for text in column.to_pylist()], dtype=object)
        if field.metadata == _AS_JSON
        else column.to_numpy(zero_copy_only=False)
        for field, column in zip(table.schema, table.columns, strict=True)
    }


def _dump_space(space: Space) -> str:
    """A space as JSON. A choice that is no plain value becomes text."""
    texts, kinds = {}, str | int | float | None
    for name, distribution in space.items():
        if isinstance(distribution, CategoricalDistribution):
            choices = [c if isinstance(c, kinds) else str(c) for c in distribution.choices]
            distribution = CategoricalDistribution(choices)
        texts[name] = distribution_to_json(distribution)
    return json.dumps(texts)


@lru_cache(maxsize=16)  # a problem's many studies have the same one
def _load_space(stored: bytes) -> Space:
    return {name: json_to_distribution(text) for name, text in json.loads(stored).items()}


def _populations_table(snapshots: list[Snapshot]) -> pa.RecordBatch:
    """A row per generation. Each array is flattened, with its shape in a column beside it."""
    rows = [
        {"x": s.x, "f": s.f} | {f"memory.{name}": np.asarray(v) for name, v in s.memory.items()}
        for s in snapshots
    ]
    columns: dict[str, Any] = {
        "iteration": [snapshot.iteration for snapshot in snapshots],
        "evaluations": [snapshot.evaluations for snapshot in snapshots],
    }
    for name in dict.fromkeys(name for row in rows for name in row):
        present = [row[name].ravel() for row in rows if name in row]
        offsets = np.cumsum([0] + [row[name].size if name in row else 0 for row in rows])
        columns[name] = pa.LargeListArray.from_arrays(offsets, np.concatenate(present))
        shapes = [row[name].shape if name in row else None for row in rows]
        columns[f"shape.{name}"] = pa.array(shapes, pa.list_(pa.int64()))
    return pa.RecordBatch.from_pydict(columns)


def _snapshots(table: pa.RecordBatch) -> list[Snapshot]:
    rows: list[dict[str, Any]] = [{} for _ in range(table.num_rows)]
    for name in table.schema.names[2::2]:
        values = table[name].values.to_numpy(zero_copy_only=False)
        offsets = table[name].offsets.to_pylist()
        for n, shape in enumerate(table[f"shape.{name}"].to_pylist()):
            if shape is not None:
                rows[n][name] = values[offsets[n] : offsets[n + 1]].reshape(shape)
    steps = zip(table["iteration"].to_pylist(), table["evaluations"].to_pylist(), rows, strict=True)
    return [
        Snapshot(
            iteration,
            evaluations,
            row.pop("x"),
            row.pop("f"),
            {name.removeprefix("memory."): value for name, value in row.items()},
        )
        for iteration, evaluations, row in steps
    ]
