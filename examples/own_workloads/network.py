"""A complete PyTorch workload: a small network on the 8 × 8 digits that scikit-learn ships."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import hpo


@dataclass
class Classifier:
    """The final model. It takes raw pixels, so it holds the scaling too."""

    network: nn.Module

    def predict_proba(self, pixels: Any) -> Any:
        with torch.no_grad():
            return self.network(scaled(pixels)).softmax(1).numpy()

    def predict(self, pixels: Any) -> Any:
        return self.predict_proba(pixels).argmax(1)


@dataclass(frozen=True)
class Digits(hpo.Workload):
    steps: int = 60

    def space(self) -> dict[str, Any]:
        return {
            "lr": {"low": 1e-3, "high": 0.3, "log": True},
            "units": {"low": 8, "high": 128, "type": "int", "log": True},
            "dropout": {"low": 0.0, "high": 0.5},
        }

    def resources(self) -> tuple[float, float]:
        return 1, 0.25  # one CPU, and a quarter of a GPU if the cluster has any

    def load(self) -> Any:
        return load_digits(return_X_y=True)

    def evaluate(self, data: Any, params: dict[str, Any], context: hpo.Context) -> float:
        x, _, y, _ = split(*data, context.seed)
        x, x_val, y, y_val = split(x, y, context.seed)
        return float(np.mean(self.fit(x, y, params, context).predict(x_val) != y_val))

    def finish(self, data: Any, params: dict[str, Any], context: hpo.Context) -> hpo.Final:
        x, x_test, y, y_test = split(*data, context.seed)
        model = self.fit(x, y, params, context)
        diagnostics = {  # for the report's confusion matrix and ROC curves
            "classes": [str(digit) for digit in range(10)],
            "truth": y_test.tolist(),
            "probabilities": model.predict_proba(x_test).tolist(),
        }
        accuracy = float(np.mean(model.predict(x_test) == y_test))
        return hpo.Final(model, {"test_accuracy": accuracy}, x[:2], diagnostics=diagnostics)

    def fit(self, x: Any, y: Any, params: dict[str, Any], context: hpo.Context) -> Classifier:
        torch.manual_seed(context.seed)
        device = context.device if torch.cuda.is_available() else "cpu"
        units = params["units"]
        layers = (
            nn.Linear(64, units),
            nn.ReLU(),
            nn.Dropout(params["dropout"]),
            nn.Linear(units, 10),
        )
        network = nn.Sequential(*layers).to(device)
        inputs, labels = scaled(x).to(device), torch.tensor(y, device=device)
        optimizer = torch.optim.Adam(network.parameters(), params["lr"])
        for _ in range(self.steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs), labels).backward()
            optimizer.step()
        return Classifier(network.cpu().eval())  # so that it loads without a GPU


def scaled(pixels: Any) -> torch.Tensor:
    return torch.tensor(np.asarray(pixels) / 16, dtype=torch.float32)


def split(x: Any, y: Any, seed: int) -> Any:
    return train_test_split(x, y, test_size=0.2, stratify=y, random_state=seed)
