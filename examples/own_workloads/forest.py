"""A complete scikit-learn workload: a random forest on the wine data that scikit-learn ships."""

from dataclasses import dataclass
from typing import Any, ClassVar

from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split

import hpo


@dataclass(frozen=True)
class Forest(hpo.Workload):
    folds: int = 3  # fields are settings in the experiment file

    direction: ClassVar = "maximize"

    def space(self) -> dict[str, Any]:
        return {
            "n_estimators": {"low": 5, "high": 50, "type": "int"},
            "max_depth": {"low": 1, "high": 8, "type": "int"},
            "criterion": ["gini", "entropy"],
        }

    def untuned(self) -> dict[str, Any]:
        return {"n_estimators": 20, "max_depth": 2, "criterion": "gini"}

    def load(self) -> Any:
        wine = load_wine(as_frame=True)
        return wine.data, wine.target_names[wine.target]

    def describe(self, data: Any) -> list[str]:
        return [f"{len(data[1])} wines; a quarter is the test, the rest is in {self.folds} folds."]

    def evaluate(self, data: Any, params: dict[str, Any], context: hpo.Context) -> float:
        x, _, y, _ = split(data, context.seed)
        folds = StratifiedKFold(self.folds, shuffle=True, random_state=context.seed)
        model = RandomForestClassifier(**params, random_state=context.seed)
        return float(cross_val_score(model, x, y, cv=folds).mean())

    def finish(self, data: Any, params: dict[str, Any], context: hpo.Context) -> hpo.Final:
        x, x_test, y, y_test = split(data, context.seed)
        model = RandomForestClassifier(**params, random_state=context.seed).fit(x, y)
        return hpo.Final(model, {"test_accuracy": model.score(x_test, y_test)}, example=x.head(2))


def split(data: Any, seed: int) -> Any:
    """The same for every trial and optimizer with this seed."""
    return train_test_split(*data, test_size=0.25, stratify=data[1], random_state=seed)
