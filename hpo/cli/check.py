"""`hpo check`: try an optimizer against the rules for plug-ins."""

from argparse import ArgumentParser, Namespace

from hpo.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("optimizer", help="a name, file.py:Class or package.module:Class")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="its settings")


def main(args: Namespace) -> int:
    from hpo.search.check import examine

    settings = {}
    for setting in args.settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"write a setting as KEY=VALUE, such as size=10; got {setting!r}")
        settings[key] = value
    report = examine(args.optimizer, settings)
    print(report)
    return 1 if report.broken else 0
