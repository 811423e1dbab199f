"""Keeping imports cheap: a package costs only what is used of it."""

import gc
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def getter(package: dict[str, Any], homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, given its `globals()` and the module within it of each name."""

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        package[name] = getattr(import_module(f".{homes[name]}", package["__name__"]), name)
        return package[name]

    return get


def collect_seldom() -> None:
    """Run the garbage collector seldom, or it would scan the imported objects over and over."""
    gc.set_threshold(50_000)
