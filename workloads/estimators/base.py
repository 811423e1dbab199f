"""The estimators' base class, and their checks of settings and data."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hpo.errors import InputError

from ..data.dataset import Array, Index


def check_number(
    name: str, value: Any, low: float, high: float = np.inf, *, above: bool = False
) -> None:
    """Refuse a setting that is not a finite number in its range. `above` excludes `low` itself."""
    number = float(value) if isinstance(value, Real) else np.nan
    high_enough = number > low if above else number >= low
    if np.isfinite(number) and high_enough and number <= high:
        return
    limits = f"above {low:g}" if above else f"of at least {low:g}"
    if high < np.inf:
        limits += f" and at most {high:g}"
    raise InputError(f"{name} must be a number {limits}, got {value!r}")


def batches(count: int, size: int) -> list[slice]:
    """Slices that cut `count` rows into batches of `size`.

    scikit-learn's `gen_batches` does the same, but its checks cost a tenth of a small trial.
    """
    return [slice(start, start + size) for start in range(0, count, size)]


def labelled(estimator: Any, X: Any, y: Any) -> tuple[Array, Array, Index]:
    """Check training data, and return the rows, the classes and each row's class index."""
    X, y = validate_data(estimator, X, y, dtype=np.float64, order="C")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError("the training data holds only one class")
    return X, classes, codes


class BaseClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A scikit-learn classifier that predicts the class with the highest probability."""

    classes_: Array

    @abstractmethod
    def predict_proba(self, X: Any) -> Array:
        """The class probabilities, with a row per example and a column per entry of `classes_`."""

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _rows(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, order="C", reset=False)
