"""Arguments and output that several subcommands have."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpo.analysis.standing import Standing
    from hpo.records import Record
    from hpo.results import Results
    from hpo.store.folder import Store

DEFAULT_OUT = Path("results")
_CAUSES_SHOWN = 5


def add_folder(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, help="an experiment's results, or the folder of several"
    )
    parser.add_argument("--out", type=Path, default=DEFAULT_OUT, help="as given to `hpo run`")


def add_storage(parser: ArgumentParser) -> None:
    parser.add_argument("--storage", metavar="URL", help="a database for the trials")


def add_tracking(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tracking-uri", metavar="URI", help="an MLflow server; for a run also 'none'"
    )


def folders(args: Namespace) -> list[Path]:
    """The experiments meant by a path, a name under --out, or nothing."""
    from hpo.store.manifest import find

    given = args.folder or args.out
    return find(given if given.is_dir() or not (args.out / given).is_dir() else args.out / given)


def stores(args: Namespace) -> "list[Store]":
    from hpo.store.folder import Store

    found = [Store(folder) for folder in folders(args)]
    # Here --storage supplies a password; an experiment with a journal has no use for it.
    return [Store(s.folder, args.storage) if s.stored_storage_url else s for s in found]


def print_table(frame: Any) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in frame.columns:
        table.add_column(Text(str(name)), overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*[Text(str(cell)) for cell in row])
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def print_ranking(results: "Results") -> None:
    from hpo.analysis.ranking import compare
    from hpo.text import count, shortened

    comparison = compare(results)
    print()
    print_table(comparison.table)
    print(f"\n{comparison.verdict}\n")
    for warning in comparison.warnings:
        print(f"Warning: {warning}\n")
    for standing in filter(lambda standing: not standing.info.benchmark, comparison.standings):
        for record, value, params in standing.best_trials()[:1]:
            shown = (f"{k}={v:.4g}" if type(v) is float else f"{k}={v}" for k, v in params.items())
            print(
                f"Best trial of {standing.label}: {_best_value(standing, record, value)} "
                f"({record.study.optimizer}, seed {record.study.seed}) "
                f"at {shortened(', '.join(shown), 400)}"
            )
            trials = record.trace.trials
            folder = (
                trials["folder"][standing.info.goal.best(trials)] if "folder" in trials else None
            )
            if isinstance(folder, str):
                print(f"Its files: {results.folder / folder}")
    if failed := results.failures:
        print(f"{count(failed.total(), 'trial')} failed:")
        for (problem, error), times in failed.most_common(_CAUSES_SHOWN):
            print(f"  {times:,} of {problem}: {error}")
        if len(failed) > _CAUSES_SHOWN:
            print(f"  and others, with {len(failed) - _CAUSES_SHOWN:,} further errors")
    print(f"Report: {results.folder / 'report.html'}")


def _best_value(standing: "Standing", record: "Record", value: float) -> str:
    from hpo.analysis.standing import CONFIRMED_SD
    from hpo.text import number

    if standing.repeats == 1:
        return number(value)
    if not standing.confirmed or CONFIRMED_SD not in record.metrics:
        return f"{number(standing.found(record))}, unconfirmed and so optimistic"
    deviation = number(record.metrics[CONFIRMED_SD], 2)
    return f"{number(value)} with SD {deviation} in {standing.repeats:,} fresh evaluations"


def print_mlflow(url: str, out: Path, embedded: bool) -> None:
    where = "" if out.resolve() == DEFAULT_OUT.resolve() else f" --out {shlex.quote(str(out))}"
    print(f"MLflow: {url}" + (f" (after `hpo ui{where}`)" if embedded else ""))
