"""Taking the passwords out of a results folder in which release 0.1.0 stored them.

Each step replaces exact texts and can be repeated. The manifest goes last, so a run that is
stopped halfway does it all again.
"""

import json
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy

from hpo import atomic, passwords
from hpo.errors import HpoError
from hpo.optuna_internals import TEXT_COLUMNS
from hpo.store import manifest, urls
from hpo.store.folder import Store
from hpo.tracking.places import ARTIFACTS, BACKUP, DATABASE

# By each text with a password, the same without it.
Replacements = dict[str, str]

_TEXT_FILES = {".json", ".log", ".csv", ".html", ".svg", "MLmodel"}
_DERIVED = ("summary.csv", "trials.parquet", "report.html", "paper/all.tex")
_DERIVED_FOLDERS = ("paper/tables", "paper/figures")
_LABEL_IN_STUDY_NAME = 120  # characters, so that it may end within a password


def cleanse(folder: Path, storage: str | None, say: Callable[[str], None]) -> None:
    """Blank the passwords in an experiment's folder, its storage and the embedded MLflow store."""
    file = folder / manifest.MANIFEST
    if not file.exists():
        return
    store = Store(folder, storage)
    content = manifest.read_versioned(file, manifest.WAY_ON)
    if content.get(manifest.BLANKED):
        return
    with store.exclusive():
        if not (replacements := _replacements(content, store)):
            return
        _in_mlflow(folder.parent, replacements)
        _in_files((folder / "studies").rglob("*"), replacements)
        for table in folder.glob("studies/*/trials.arrow"):
            _in_table(table, replacements)
        for name in _DERIVED:
            (folder / name).unlink(missing_ok=True)
        for name in _DERIVED_FOLDERS:
            shutil.rmtree(folder / name, ignore_errors=True)
        if store.storage_url:
            _in_storage(store.storage_url, store.name, replacements)
        for log in folder.glob("*.log*"):  # with any copy that was kept of a damaged journal
            _in_file(log, replacements)
        store.save_manifest()
    say(
        f"An earlier release stored a password in {folder}, and it has been taken out. "
        "Copies elsewhere, as on an MLflow server or in a backup, still hold it: change it."
    )


def _replacements(content: dict[str, Any], store: Store) -> Replacements:
    """What to replace, in every spelling that it may be stored in. The longest texts come first."""
    found = {}
    for text in _texts(content, store):
        for place in passwords.find(text):
            found[place[0]] = place["before"] + passwords.BLANK + place["after"]
    for entry in content["entries"]:
        for label in (entry["problem"], entry["optimizer"]):
            cut, blanked = (t[:_LABEL_IN_STUDY_NAME] for t in (label, passwords.blank(label)))
            if cut not in (label, blanked):
                found[f"/{cut}/"] = f"/{blanked}/"
    for _ in range(2):  # a choice is JSON within JSON
        for old, new in list(found.items()):
            for only_ascii in (True, False):
                escaped = [json.dumps(text, ensure_ascii=only_ascii)[1:-1] for text in (old, new)]
                found[escaped[0]] = escaped[1]
    return {old: found[old] for old in sorted(found, key=len, reverse=True)}


def _texts(content: dict[str, Any], store: Store) -> Iterator[Any]:
    """All that may hold a password: the set-up, and what trials chose among or left behind."""
    yield content
    for study in store.all_studies:
        for trial in store.trials(study):
            yield trial.error, trial.attrs
            yield [getattr(each, "choices", ()) for each in trial.distributions.values()]


def _replaced(text: str, replacements: Replacements) -> str:
    return reduce(lambda text, pair: text.replace(*pair), replacements.items(), text)


def _in_files(paths: Iterable[Path], replacements: Replacements) -> None:
    for path in paths:
        if (path.suffix or path.name) in _TEXT_FILES and path.is_file():
            _in_file(path, replacements)


def _in_file(path: Path, replacements: Replacements) -> None:
    old = path.read_bytes().decode(errors="surrogateescape")
    if (new := _replaced(old, replacements)) != old:
        atomic.write(path, new.encode(errors="surrogateescape"), durable=True)


def _in_table(path: Path, replacements: Replacements) -> None:
    table = pa.ipc.open_file(path.read_bytes()).get_batch(0)
    columns = [
        pa.array([_replaced(text, replacements) for text in column.to_pylist()], column.type)
        if column.type == pa.string()
        else column
        for column in table.columns
    ]
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=table.schema))
    atomic.write(path, sink.getvalue().to_pybytes(), durable=True)


def _in_storage(url: str, experiment: str, replacements: Replacements) -> None:
    """Optuna has no call that changes a finished trial. Other experiments' rows are left."""
    prefix = {"prefix": f"{experiment}/", "length": len(experiment) + 1}
    values = [prefix | {"old": old, "new": new} for old, new in replacements.items()]
    engine = sqlalchemy.create_engine(url)
    try:
        with engine.begin() as database:
            for table, column, own_rows in TEXT_COLUMNS:
                update = f"UPDATE {table} SET {column} = replace({column}, :old, :new)"
                changed = f"{column} <> replace({column}, :old, :new)"
                database.execute(
                    sqlalchemy.text(f"{update} WHERE {changed} AND {own_rows}"), values
                )
    except sqlalchemy.exc.SQLAlchemyError as error:
        cause = urls.explain(error.__cause__ or error, url)
        raise HpoError(f"cannot use the storage {urls.without_password(url)}: {cause}") from None
    finally:
        engine.dispose()
    if engine.name == "sqlite":
        with closing(sqlite3.connect(str(engine.url.database))) as connection:
            _drop_old_pages(connection)


def _in_mlflow(out: Path, replacements: Replacements) -> None:
    """MLflow has no call that changes a parameter, and it keeps the runs that are deleted."""
    _in_files((out / ARTIFACTS).rglob("*"), replacements)
    for file in filter(Path.exists, (out / DATABASE, out / BACKUP)):
        _in_database(file, replacements)


def _in_database(file: Path, replacements: Replacements) -> None:
    text_columns = """
        SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND (c.type LIKE '%CHAR%' OR c.type LIKE '%TEXT%')
    """
    values = [{"old": old, "new": new} for old, new in replacements.items()]
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database:
            for table, column in database.execute(text_columns).fetchall():
                update = f'UPDATE "{table}" SET "{column}" = replace("{column}", :old, :new)'
                database.executemany(f'{update} WHERE instr("{column}", :old)', values)
            database.commit()
            _drop_old_pages(database)
    except sqlite3.DatabaseError as error:
        raise HpoError(
            f"cannot take a password out of {file}: {error}. If it is damaged, delete "
            "it: `hpo sync` builds it again"
        ) from None


def _drop_old_pages(database: sqlite3.Connection) -> None:
    database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
