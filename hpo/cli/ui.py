"""`hpo ui`."""

import signal
import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hpo.cli import shared
from hpo.errors import InputError

_POLL_SECONDS = 0.5


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_folder(parser)
    parser.add_argument("--port", type=int, help="on 127.0.0.1 (default 5000)")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    parser.add_argument("--everyone", action="store_true", help="let this machine's accounts in")


def main(args: Namespace) -> int:
    import webbrowser

    from hpo.store.folder import Store
    from hpo.tracking import browsing, places, server

    signal.signal(signal.SIGHUP, signal.default_int_handler)  # the terminal has closed
    port = args.port or places.UI_PORT
    with server.listen(port) as listener:
        stores = [Store(folder) for folder in _folders(args)]
        connection = browsing.connect(stores, _remark)
        assert connection.embedded is not None
        with server.serve(connection.embedded, listener, args.everyone):
            for store, link in browsing.links(connection, stores, _remark):
                page = f"http://{server.HOST}:{port}/{link}"
                print(f"{store.folder.name}: {page}", flush=True)
                if store is stores[-1] and not args.no_browser:
                    # A browser that runs in the terminal would never return.
                    threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()
            print("Press Ctrl-C to stop.", flush=True)
            threading.Event().wait()
    return 0


def _folders(args: Namespace) -> list[Path]:
    """The experiments meant, with the newest last. It waits for a first one."""
    from hpo.store.manifest import MANIFEST

    waiting = False
    while True:
        try:
            found = shared.folders(args)
        except InputError:
            # A run makes its folder well before it describes it.
            if args.folder and not any(
                (place / args.folder / ".lock").exists() for place in (Path(), args.out)
            ):
                raise
        else:
            return sorted(found, key=lambda folder: (folder / MANIFEST).stat().st_mtime)
        if not waiting:
            _remark(f"There are no results in {args.folder or args.out} yet. Waiting for a run.")
        waiting = True
        time.sleep(_POLL_SECONDS)


def _remark(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
