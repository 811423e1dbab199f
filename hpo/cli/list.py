"""`hpo list`."""

import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("what", nargs="?", choices=["optimizers", "problems"])


def main(args: Namespace) -> int:
    if args.what != "problems":
        _optimizers()
    if args.what is None:
        print()
    if args.what != "optimizers":
        _problems()
    return 0


def _optimizers() -> None:
    from hpo.search.catalog import listing

    print("Optimizers, with their default settings (null: worked out, or not set)")
    for name, description, defaults in listing():
        _entry(name, description, defaults)
    _entry("FILE.py:Class", "Your own metaheuristic or Optuna sampler; also module:Class.", {})
    print("Any metaheuristic also takes guided=true: a model then picks among its candidates.")


def _problems() -> None:
    from hpo import settings
    from hpo.benchmarks.suite import suites
    from hpo.errors import InputError
    from hpo.usercode.loading import installed

    print("Problems, with their default settings")
    for name, source in [*sorted(installed("hpo.workloads").items()), *sorted(suites().items())]:
        try:
            cls = source.load()
        except InputError as error:
            _entry(name, str(error), {})
            continue
        _entry(name, settings.summary(cls), settings.default_settings(cls))
    _entry("FILE.py:loss", "Your own objective, with a space in the experiment file.", {})


def _entry(name: str, description: str, defaults: Mapping[str, Any]) -> None:
    shown = " ".join(f"{key}={_yaml(value)}" for key, value in defaults.items())
    for start, text in ((f"  {name:<16} ", description), (" " * 19, shown)):
        for line in textwrap.wrap(text, 100, initial_indent=start, subsequent_indent=" " * 19):
            print(line)


def _yaml(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)
