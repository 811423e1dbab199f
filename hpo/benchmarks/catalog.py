"""Benchmark problems by name. A name such as `cec2020/d10` stands for several."""

import re
from functools import cache

from hpo.benchmarks.cec import PAIRS, cec2020
from hpo.benchmarks.competition import Competition
from hpo.benchmarks.tables import LANDMARKS, Table
from hpo.errors import unknown


def names() -> list[str]:
    """Every name that `expand` takes, each group before its members."""
    return list(_groups())


def expand(name: str) -> list[Competition | Table] | None:
    """The benchmarks that `name` stands for, or None if it is not meant for one."""
    plain = re.sub(r"^cec2020(/d\d+)(/f\d+)$", r"cec2020\2\1", name.strip().lower().rstrip("/"))
    if plain in _groups():
        return list(_groups()[plain])
    if ":" in name or not plain.startswith(("cec2020/", "tables/")):
        return None
    if pair := re.fullmatch(r"cec2020/f(\d{1,9})/d(\d{1,9})", plain):
        function = cec2020(*map(int, pair.groups()))  # or says which ones exist
        return [Competition(function.number, function.dim)]
    # A short group name would look nearer than a long name that was cut off.
    peers = [known for known in names() if known.count("/") == plain.count("/")]
    begun = [known for known in peers if known.startswith(plain)]
    raise unknown("problem", name, begun or peers or names())


@cache
def _groups() -> dict[str, list[Competition | Table]]:
    groups: dict[str, list[Competition | Table]] = {}
    for number, dim in PAIRS:
        problem = Competition(number, dim)
        for name in ("cec2020", f"cec2020/d{dim}", f"cec2020/f{number}", problem.name):
            groups.setdefault(name, []).append(problem)
    for suite, dataset in LANDMARKS:
        table = Table(suite, dataset)
        for name in ("tables", f"tables/{suite}", table.name):
            groups.setdefault(name, []).append(table)
    return groups
