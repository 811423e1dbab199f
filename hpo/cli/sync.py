"""`hpo sync`."""

from argparse import ArgumentParser, Namespace

from hpo.cli import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_folder(parser)
    shared.add_storage(parser)
    shared.add_tracking(parser)


def main(args: Namespace) -> int:
    from hpo.tracking import places
    from hpo.tracking.sync import sync

    for store in shared.stores(args):
        uri = places.tracking_uri(args.tracking_uri, store.folder.parent, store.tracking_uri)
        url = sync(store, uri, print)
        print(f"{store.folder.name} is up to date.")
        shared.print_mlflow(url, store.folder.parent, embedded=not uri)
    return 0
