"""`hpo ui`."""

from argparse import ArgumentParser, Namespace

from hpo.cli import shared
from hpo.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_folder(parser)
    parser.add_argument("--port", type=int, help="on 127.0.0.1 (default 5000)")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")


def main(args: Namespace) -> int:
    import webbrowser

    from hpo.store.manifest import MANIFEST
    from hpo.tracking import places, server

    folders = sorted(shared.folders(args), key=lambda folder: (folder / MANIFEST).stat().st_mtime)
    out = folders[0].resolve().parent
    if not (out / places.DATABASE).exists():
        raise InputError(
            f"{out} has no MLflow store. If the run had a --tracking-uri, open that; "
            "otherwise `hpo sync` builds one"
        )
    with server.serve(out, args.port or places.UI_PORT) as served:
        pages = [(folder.name, served.page(folder.name)) for folder in folders]
        for name, page in pages:
            print(f"{name}: {page}")
        print("Press Ctrl-C to stop.", flush=True)
        if not args.no_browser:
            webbrowser.open(pages[-1][1])
        return served.process.wait()
