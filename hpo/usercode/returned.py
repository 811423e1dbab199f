"""Reading what an objective returned: a number, a list of one, or a dict of named values."""

import math
from collections.abc import Mapping
from typing import Any

from hpo.text import listed


def value_and_others(returned: Any, metric: str | None) -> tuple[float, dict[str, Any]]:
    """The trial's value, and a dict's other entries. `metric` names the entry with the value."""
    others = {}
    if isinstance(returned, Mapping):
        others = {str(name): value for name, value in returned.items()}
        name = metric or (next(iter(others)) if len(others) == 1 else None)
        if name not in others:
            wanted = f"has no {name!r}" if name else "needs the key `metric` to say which counts"
            raise ValueError(
                f"the objective returned {listed(list(others)) or 'nothing'}, and {wanted}"
            )
        returned = others.pop(name)
    elif isinstance(returned, list | tuple) and len(returned) == 1:
        (returned,) = returned
    try:
        scalar = returned.item() if hasattr(returned, "item") else returned  # an array or a tensor
        number = float(None if isinstance(scalar, str) else scalar)  # type: ignore[arg-type]
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"the objective returned {returned!r:.200}, not one number") from None
    if math.isnan(number):
        raise ValueError("the objective returned NaN")
    return number, others
