"""`hpo report`."""

from argparse import ArgumentParser, Namespace

from hpo.cli import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_folder(parser)
    shared.add_storage(parser)


def main(args: Namespace) -> int:
    from hpo.running.outputs import write_outputs

    for store in shared.stores(args):
        results = store.results()
        write_outputs(results, store.manifest.official, paper=True)
        shared.print_ranking(results)
        print(f"Tables and figures: {results.folder / 'paper'}")
    return 0
