"""`hpo status`."""

from argparse import ArgumentParser, Namespace

from hpo.cli import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_folder(parser)
    shared.add_storage(parser)


def main(args: Namespace) -> int:
    for store in shared.stores(args):
        running, results = store.is_running(), store.results(details=False)
        summary = results.summary
        finished, errors = summary["finished"].sum(), sum(bool(r.error) for r in results.records)
        state = "finished" if finished == len(summary) else "stopped; the same command continues it"
        failed = f" {errors} studies ended in an error." if errors else ""
        print(
            f"{results.name}: {'running' if running else state}. "
            f"{finished:,}/{len(summary):,} studies, "
            f"{summary['evaluations'].sum():,}/{summary['budget'].sum():,} trials.{failed}"
        )
        problems = summary.groupby("problem", sort=False)
        table = problems[["finished", "evaluations", "budget", "failures"]].sum()
        table.insert(1, "studies", problems.size())
        table["best value"] = [
            f"{values.iloc[results.problems[label].goal.best_of(values.to_numpy())]:.6g}"
            for label, values in problems["best_value"]
        ]
        shared.print_table(table.reset_index())
        print()
    return 0
