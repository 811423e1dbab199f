"""`tabular`: classify the rows of the user's table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from hpo.errors import InputError
from hpo.workload import Context, Params

from .classification import Classification
from .data.dataset import Dataset
from .data.splits import Fold, Split
from .estimators import tuning
from .pipeline import Classifier


@dataclass(frozen=True)
class Tabular(Classification):
    data: Path = field(kw_only=True)
    """A CSV, TSV, Excel or Parquet file."""
    label: str = field(kw_only=True)
    """The column that holds the class."""
    group: str | None = None
    """The column that names the run or machine. A split never divides its rows."""
    ignore: tuple[str, ...] | str = ()
    """Columns that the model must not see."""
    sheet: str | None = None
    model: Literal["boosted-trees", "hkelm", "dbn"] = "boosted-trees"
    folds: int = 4
    """For cross-validation; 1 for a single hold-out."""

    refit: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds < 1:
            raise InputError("folds must be at least 1")

    def space(self) -> Mapping[str, Any] | Path:
        return tuning.MODELS[self.model].space

    def untuned(self) -> Params:
        return dict(tuning.MODELS[self.model].untuned)

    def load(self) -> Dataset:
        from .data.tables import labelled

        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        return labelled(self.data, self.label, self.group, ignore, self.sheet)

    def validation(self, split: Split) -> list[Fold]:
        return split.folds(self.folds) if self.folds > 1 else [split.holdout()]

    def fit(self, fold: Fold, params: Params, context: Context) -> Classifier:
        return tuning.fit(self.model, fold, params, context)
