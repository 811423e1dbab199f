"""`hpo report`."""

from argparse import ArgumentParser, Namespace

from hpo.cli import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_folder(parser)
    shared.add_storage(parser)


def main(args: Namespace) -> int:
    from hpo.report import outputs

    for store in shared.stores(args):
        results = store.results()
        outputs.write(results, paper=True, official=store.official)
        shared.print_ranking(results)
        print(f"Tables and figures: {results.folder / 'paper'}")
    return 0
