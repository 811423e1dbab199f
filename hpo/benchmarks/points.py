"""Checking a point that the user wrote."""

from collections.abc import Collection

from hpo.errors import InputError, unknown
from hpo.workload import Params


def require_names(params: Params, names: Collection[str]) -> None:
    """Refuse a point that does not have exactly these parameters."""
    if stray := [name for name in params if name not in names]:
        raise unknown("parameter", stray[0], names)
    if missing := [name for name in names if name not in params]:
        raise InputError(f"no value is given for {', '.join(missing)}")
