"""`hpo predict`."""

import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpo.cli import shared
from hpo.errors import InputError, unknown
from hpo.settings import existing

if TYPE_CHECKING:
    from hpo.records import Record


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a results folder, a model's folder, or models:/ID")
    parser.add_argument("data", type=Path, nargs="?", help="recordings or a table")
    parser.add_argument("-o", "--out", type=Path, metavar="FILE", help="write CSV; else it prints")
    parser.add_argument(
        "--held-out",
        action="store_true",
        help="only the model's test recordings or rows; without data, list them",
    )
    for name, kind in (("problem", str), ("optimizer", str), ("seed", int)):
        parser.add_argument(f"--{name}", type=kind, help=f"choose among this {name}'s studies")
    shared.add_tracking(parser)


def main(args: Namespace) -> int:
    if args.data is None and not args.held_out:
        raise InputError("give the data to classify, or --held-out to list the model's test data")
    data = args.data and existing(args.data, Path())
    if args.out:
        _check_output(args.out, data)

    import pandas as pd

    from hpo.models import predict
    from hpo.store import urls

    address, store = _address(args), args.tracking_uri or _default_store()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = predict.fetch(address, store, scratch)
        except predict.MlflowException as error:
            cause = urls.explain(error, store, address)
            raise InputError(f"cannot fetch {urls.without_password(address)}: {cause}") from None
        only = predict.held_out(folder) if args.held_out else None
        if data is None:
            table, notes = pd.DataFrame({"name": only}), list[str]()
        else:
            table, notes = predict.predict(folder, data, only)
    _write(table, args.out)
    for note in notes:
        print(note, file=sys.stderr)
    return 0


def _check_output(out: Path, data: Path | None) -> None:
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out names a CSV file to write, not {out}")
    existing(out.parent, Path())
    if data and out.resolve().is_relative_to(data):
        raise InputError(f"--out {out} would overwrite or add to the data")


def _default_store() -> str | None:
    from hpo.tracking import places

    database = shared.DEFAULT_OUT / places.DATABASE
    embedded = places.sqlite_uri(database) if database.exists() else None
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded


def _address(args: Namespace) -> str:
    """The model that was named, or else the one with the best validation value."""
    path = Path(args.model)
    if ":/" in args.model or (path / "MLmodel").exists():
        if (args.problem, args.optimizer, args.seed) != (None, None, None):
            raise InputError("--problem, --optimizer and --seed choose within a results folder")
        return str(args.model)
    import numpy as np

    from hpo.store.folder import load

    results = load(
        shared.DEFAULT_OUT / path if not path.exists() and len(path.parts) == 1 else path
    )

    def folder(record: "Record") -> Path:
        return results.folder / "studies" / record.study.key / "model"

    records = [r for r in results.records if r.finished and (folder(r) / "MLmodel").exists()]
    if not records:
        raise InputError(f"no study in {results.folder} has finished with a model")
    for name in ("problem", "optimizer", "seed"):
        known = list(dict.fromkeys(getattr(r.study, name) for r in records))
        if (wanted := getattr(args, name)) is not None:
            if wanted not in known:
                raise unknown(name, wanted, map(str, known))
            records = [r for r in records if getattr(r.study, name) == wanted]
        elif name == "problem" and len(known) > 1:
            raise InputError(f"choose a model with --problem: {', '.join(map(repr, known))}")
    goal = results.problems[records[0].study.problem].goal
    best = records[goal.best_of(np.array([goal.curve(r.trace.trials)[1][-1] for r in records]))]
    study = best.study
    among = f", the best of {len(records)} by validation" if len(records) > 1 else ""
    chosen = f"{study.problem}, {study.optimizer}, seed {study.seed}{among}"
    print(f"Model: {chosen} ({folder(best)})", file=sys.stderr)
    return str(folder(best))


def _write(table: Any, out: Path | None) -> None:
    if out:
        from hpo.report.export import csv_text
        from hpo.text import count

        text = csv_text(table.columns, table.itertuples(index=False))
        out.write_text(text, "utf-8", newline="")
        print(f"Wrote {count(len(table), 'row')} to {out}", file=sys.stderr)
        return
    # Not `shared.print_table`, which takes a millisecond per row.
    columns = [
        [name, *(f"{cell:.4f}" if isinstance(cell, float) else _shown(cell) for cell in cells)]
        for name, cells in table.to_dict("list").items()
    ]
    line = "  ".join(f"{{:{max(map(len, column))}}}" for column in columns)
    print("\n".join(line.format(*row).rstrip() for row in zip(*columns, strict=True)))


def _shown(cell: object) -> str:
    return text if (text := str(cell)).isprintable() else repr(text)
