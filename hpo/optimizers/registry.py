"""Finding an optimizer by name, `file.py:Class`, import path or entry point."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hpo.errors import InputError, at, unknown
from hpo.loading import Source, installed
from hpo.settings import build, fields, values

if TYPE_CHECKING:
    from hpo.optimizers.base import Optimizer

ENTRY_POINTS = "hpo.optimizers"
_CLASSES = "IHBA BAS ECWGEO DBO HBA GEO PSO QPSO WOA GWO SABO GA DE LSHADE"
BUILT_IN = {cls.lower(): Source(f"hpo.optimizers.{cls.lower()}", cls) for cls in _CLASSES.split()}


class Resolved(NamedTuple):
    name: str
    """Lower-case for a built-in, an entry point's own name, or else the class's name."""
    optimizer: "Optimizer"
    source: Source | None
    """Where a plug-in was loaded from. None for built-ins, and for what was given as an object."""


def available() -> dict[str, Source]:
    """Built-in and installed optimizers by name. Nothing is imported until `Source.load`."""
    return BUILT_IN | {k: v for k, v in installed(ENTRY_POINTS).items() if k not in BUILT_IN}


def built_in(name: str) -> str | None:
    """The built-in that `name` spells, also as papers do ("L-SHADE")."""
    plain = name.lower().replace("-", "").replace("_", "")
    return plain if plain in BUILT_IN else None


def resolve(
    optimizer: "str | Optimizer | type[Optimizer]",
    settings: Mapping[str, Any] | None = None,
    base: Path = Path(),
) -> Resolved:
    """Load and configure an optimizer. Files are relative to `base`."""
    from hpo.optimizers.base import Optimizer

    name, source, found = _find(optimizer, base)
    cls = found if isinstance(found, type) else type(found)
    if not issubclass(cls, Optimizer):
        raise InputError(f"{optimizer} is not a subclass of hpo.Optimizer")
    if inspect.isabstract(cls):
        raise InputError(f"{cls.__name__} has no method iterate(self, pop, rng)")
    name = name or (cls.__name__.lower() if _is_built_in(cls) else cls.__name__)
    with at(name):
        for key in set(settings or {}) - {field.name for field in fields(cls)}:
            if key in vars(cls) and not hasattr(Optimizer, key):
                raise InputError(
                    f"{key} is no setting. That takes @dataclass(frozen=True) on the class, "
                    f"and a type, as in `{key}: float = 0.5`"
                )
        if found is cls:
            found = build(cls, settings or {}, base)
        elif settings:
            found = build(cls, values(found) | dict(settings), base)
    return Resolved(name, found, None if _is_built_in(cls) else source)


def unknown_optimizer(name: str, known: Iterable[str]) -> InputError:
    return InputError(f"{unknown('optimizer', name, known)} Name your own as FILE.py:Class")


def _find(optimizer: object, base: Path) -> tuple[str | None, Source | None, Any]:
    if not isinstance(optimizer, str):
        return None, None, optimizer
    if name := built_in(optimizer):
        return name, None, BUILT_IN[name].load()
    offered = available()
    if optimizer in offered:
        return optimizer, offered[optimizer], offered[optimizer].load()
    if ":" not in optimizer and "." not in optimizer:
        raise unknown_optimizer(optimizer, offered)
    source = Source.parse(optimizer, base)
    return None, source, source.load()


def _is_built_in(cls: type) -> bool:
    return Source(cls.__module__, cls.__name__) in BUILT_IN.values()
