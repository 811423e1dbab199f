"""The `hpo` command. Each subcommand's module has `add_arguments` and `main`, and imports late."""

import argparse
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from hpo import caches
from hpo.errors import HpoError, InputError, unknown
from hpo.lazy import collect_seldom

_COMMANDS = {
    "run": "run an experiment, or continue it",
    "list": "show the optimizers, their settings, and the problems",
    "check": "check an optimizer against the rules for plug-ins",
    "status": "show how far experiments are",
    "report": "rebuild the report, with tables and figures for papers",
    "sync": "bring MLflow up to date with the stored results",
    "ui": "browse the results in MLflow",
    "predict": "classify recordings or rows with a final model",
    "register": "put a final model into MLflow's registry",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    parser = argparse.ArgumentParser(prog="hpo", description="Compare hyperparameter optimizers.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, text in _COMMANDS.items():
        command = commands.add_parser(
            name, help=text, allow_abbrev=False, description=f"{text[0].upper()}{text[1:]}."
        )
        if name == words[0]:
            module = import_module(f"hpo.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_seldom()
    caches.place_matplotlib()
    # Slurm and Kubernetes end a job this way, and it deserves the same tidy stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if words[0] not in _COMMANDS and not words[0].startswith("-"):
            raise unknown("command", words[0], _COMMANDS)
        args, stray = parser.parse_known_args(words)
        if stray:
            flags = re.findall(r"--[\w-]+", commands.choices[words[0]].format_usage())
            raise unknown("argument", stray[0].partition("=")[0], flags)
        return args.main(args)
    except HpoError as error:
        print(f"hpo: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"hpo: {error}", file=sys.stderr)
        return 1
