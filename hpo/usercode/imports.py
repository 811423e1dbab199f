"""Which source files a piece of code needs, found by reading its import statements."""

import ast
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

import hpo

_NEVER = {"TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'"}


def reach(
    modules: Iterable[str], own: Callable[[str], bool], locate: Callable[[str], Path | None]
) -> tuple[dict[str, Path], set[str]]:
    """The files of `modules` and of all they import, where `own` accepts the top-level name.

    Also returns the other top-level names that they import.
    """
    files: dict[str, Path] = {}
    others: set[str] = set()
    seen: set[str] = set()
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        if not own(top := name.partition(".")[0]):
            others.add(top)
            continue
        waiting.append(parent := name.rpartition(".")[0])
        if file := locate(name):
            files[name] = file
            waiting += _imports(file.read_bytes(), name if file.stem == "__init__" else parent)
    return dict(sorted(files.items())), others


def top_names(file: Path) -> set[str]:
    """The top-level names that a Python file imports. Any other file has none."""
    names = _imports(file.read_bytes(), "") if file.suffix == ".py" else ()
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def source_file(module: str) -> Path | None:
    """Where an importable module's source is. Only the packages above it are imported."""
    parent = module.rpartition(".")[0]
    try:
        if parent and not getattr(find_spec(parent), "submodule_search_locations", None):
            return None
        spec = find_spec(module)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


@lru_cache(maxsize=1024)
def _imports(source: bytes, package: str) -> tuple[str, ...]:
    """The names that may be modules, in every import that can run."""
    names: list[str] = []
    uses_hpo = b"import hpo" in source
    nodes: list[ast.AST] = [ast.parse(source)]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER:
            nodes += node.orelse
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "hpo":
            names.append(f"hpo.{node.attr}")
        elif uses_hpo or not isinstance(node, ast.expr):
            nodes += ast.iter_child_nodes(node)
    lazy = {f"hpo.{name}": f"hpo.{home}" for name, home in hpo.HOMES.items()}
    return tuple(lazy.get(name, name) for name in names)
