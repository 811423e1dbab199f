"""The containers that hold labelled examples as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Index = NDArray[np.intp]


@dataclass(frozen=True)
class Origin:
    """A record of where each example of measured data came from."""

    items: Index
    """Per example, the thing that gets one answer in the test: a recording, window or row."""
    names: Array | None
    """Per item, its name as `hpo predict` prints it. None for a table's rows."""
    outer: Index
    """Per example, what the test takes or leaves whole. It holds one or more runs."""
    item: str
    """What the items are, in the plural."""
    notes: tuple[str, ...]
    rates: tuple[float, ...] = ()
    """The sampling rates that the user and the files stated."""

    def named(self, examples: Index) -> list[str]:
        items = self.items[examples]
        return row_names(items) if self.names is None else self.names[items].tolist()


def row_names(rows: Index) -> list[str]:
    return [f"row {row + 1}" for row in rows.tolist()]


@dataclass(frozen=True)
class Signals:
    """Labelled windows of signals, either simulated or cut from recordings."""

    x: Array
    """(examples, channels, length)"""
    y: Index
    """Positions in `classes`."""
    runs: Index
    """Examples with the same number are never split apart. Numbers do not restart per class."""
    classes: tuple[str, ...]
    rate: float
    """Samples per second; 1 if the user did not say."""
    channels: tuple[str, ...] = ()
    conditions: Array | None = None
    """A name per example, such as "load_25". The test accuracy is also given for each."""
    origin: Origin | None = None
    """Where measured examples came from; None if they are simulated."""


@dataclass(frozen=True)
class Dataset:
    """The data that trials get: labelled model inputs, without the signals behind them."""

    inputs: Array
    y: Index
    runs: Index
    classes: tuple[str, ...]
    key: str
    """A hash of the inputs and labels."""
    preprocessor: Any
    """The final model's first stage, from raw data to `inputs`."""
    example: Any
    """A few raw inputs."""
    features: tuple[str, ...] = ()
    rate: float = 1.0
    conditions: Array | None = None
    origin: Origin | None = None
