"""Benchmarks by name, from the installed suites. A name such as `cec2020/d10` means several."""

from hpo.benchmarks.suite import Benchmark, Suite
from hpo.errors import InputError
from hpo.usercode.loading import Source, installed


def suites() -> dict[str, Source]:
    """The installed suites by name. Nothing is imported until one is used."""
    return installed("hpo.benchmarks")


def names() -> list[str]:
    """Every name that `expand` takes."""
    return [name for source in suites().values() for name in _load(source).groups()]


def expand(name: str) -> list[Benchmark] | None:
    """The benchmarks that `name` stands for, or None if it does not start with a suite's name."""
    plain = name.strip().lower().rstrip("/")
    source = None if ":" in name else suites().get(plain.partition("/")[0])
    return list(_load(source).expand(plain)) if source else None


def _load(source: Source) -> Suite:
    cls = source.load()
    if not (isinstance(cls, type) and issubclass(cls, Suite)):
        raise InputError(f"{source} is not a subclass of hpo.benchmarks.suite.Suite")
    return cls()
