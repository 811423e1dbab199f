"""The base class of workloads that classify signals, simulated or measured."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import joblib
import numpy as np

from hpo import settings
from hpo.errors import HpoError, InputError
from hpo.workload import Map

from . import cache
from .classification import Classification
from .data.dataset import Array, Dataset, Signals
from .data.splits import Fold, Split, runs_per_class
from .data.windows import SignalPreprocessor
from .pipeline import Classifier

__all__ = ["Array", "Classifier", "Dataset", "Diagnosis", "Extractor", "Fold", "Signals", "Split"]

# From float32 windows (k, channels, length) to model inputs (k, ...).
Extractor = Callable[[Array], Array]

TASKS, TASK_BYTES = 64, 2**24  # how finely feature extraction is spread


@dataclass(frozen=True)
class Diagnosis(Classification):
    """A workload that classifies windows of signals, from its simulator or the user's recordings.

    A subclass supplies `space`, `untuned`, `simulate` and `fit`, and may override the rest. If it
    has its own `__post_init__`, that must call this one.
    """

    scale: Literal["quick", "paper"] = "quick"
    data: Path | None = None
    """Measured recordings, in place of the simulator."""
    window: int | None = None
    """Samples per example: by default `default_window`, or fewer if the recordings are shorter."""
    stride: int | None = None
    """Samples from one window's start to the next: by default, `window`."""
    channels: tuple[int | str, ...] | None = None
    """The channels to use, by name or counted from 0: by default, all."""
    rate: float | None = None
    """Samples per second."""

    default_window: ClassVar[int] = 1024
    shortest_window: ClassVar[int] = 8
    not_simulated: ClassVar[tuple[str, ...]] = ()
    """Settings that `simulate` does not read. Changing them keeps its cached signals."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("window", "stride", "rate", "channels"):
            value = getattr(self, name)
            if value is not None and self.data is None:
                raise InputError(f"{name} describes your own recordings, so it needs `data:`")
            if value is not None and name != "channels" and not 0 < value < np.inf:
                raise InputError(f"{name} must be above 0, got {value}")

    @abstractmethod
    def simulate(self, map: Map) -> Signals:
        """Simulate the data set, from a fixed seed of its own. The result is cached on disk."""

    def extractor(self, signals: Signals) -> Extractor | None:
        """The function that turns windows into features, or None to train on the windows.

        The function has no state, and suits signals of this shape and rate.

        A window's features must not depend on the others in the batch. The extractor becomes part
        of the final model: use a function, a `partial` of one, or a frozen dataclass. If it has
        `names`, they label the features in the report.
        """
        return None

    def load(self) -> Signals | None:
        if self.data is None:
            return None
        from .data.measured import windowed

        bounds = self.shortest_window, self.default_window
        return windowed(self.data, self.window, self.stride, self.channels, self.rate, bounds)

    def prepare(self, loaded: Signals | None, map: Map) -> Dataset:
        signals = loaded or self._simulated(map)
        extractor, inputs = self.extractor(signals), signals.x
        key = cache.digest(inputs)
        if extractor is not None:
            key = cache.digest(key, joblib.hash(extractor), cache.code(extractor))
            inputs = cache.cached(key, lambda: {"x": _extract(extractor, signals.x, map)})["x"]
        _, count, length = signals.x.shape
        rates = signals.origin.rates if signals.origin else (signals.rate,)
        # A simulator's only channel cannot be mistaken, whatever the user's files call it.
        names = signals.channels if signals.origin or count > 1 else ()
        stride = self.stride or length
        preprocessor = SignalPreprocessor(
            count, length, stride, extractor, names, self.channels, rates
        )
        return Dataset(
            inputs,
            signals.y,
            signals.runs,
            signals.classes,
            cache.digest(key, signals.y, signals.runs, signals.classes),
            preprocessor,
            signals.x[:1].astype(float),
            tuple(getattr(extractor, "names", ())),
            signals.rate,
            signals.conditions,
            signals.origin,
        )

    def describe(self, data: Dataset) -> list[str]:
        if data.origin is not None:
            return super().describe(data)
        return [
            f"Simulated, not measured ({self.scale} scale): {len(data.classes)} classes, "
            f"{len(np.unique(data.runs)):,} runs, windows of {data.preprocessor.count} × "
            f"{data.preprocessor.window:,} samples at {data.rate:,.10g} Hz. Split by run.",
            *super().describe(data),
        ]

    def _simulated(self, map: Map) -> Signals:
        def compute() -> dict[str, Array]:
            made = self.simulate(map)
            made = replace(made, x=np.asarray(made.x, np.float32))
            return {k: np.asarray(v) for k, v in vars(made).items() if v is not None}

        ignored = {*self.not_simulated, *(f.name for f in settings.fields(Classification))}
        given = {k: v for k, v in settings.values(self).items() if k not in ignored}
        files = [v.read_bytes() for v in given.values() if isinstance(v, Path) and v.is_file()]
        key = cache.digest(type(self).__qualname__, self.version, given, *files, cache.code(self))
        stored = cache.cached(key, compute)
        signals = Signals(
            stored["x"],
            stored["y"].astype(np.intp),
            np.unique(stored["runs"], return_inverse=True)[1],
            tuple(stored["classes"].tolist()),
            float(stored["rate"]),
            tuple(stored["channels"].tolist()),
            stored.get("conditions"),
        )
        if runs_per_class(signals.y, signals.runs).min() < 3:
            raise InputError("every class needs 3 runs: for training, validation and the test")
        return signals


def _extract(extractor: Extractor, x: Array, map: Map) -> Array:
    parts = np.array_split(x, min(len(x), max(TASKS, x.nbytes // TASK_BYTES)))
    features: Any = np.concatenate(list(map(extractor, parts)))
    finite = np.isfinite(features).reshape(len(x), -1).all(1)
    if not finite.all():
        raise HpoError(f"the features of window {finite.argmin()} are not all finite")
    return features
