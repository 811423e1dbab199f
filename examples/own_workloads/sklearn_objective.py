"""An ordinary Optuna objective for scikit-learn, with a conditional space. It needs no change."""

import optuna
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

X, Y = load_breast_cancer(return_X_y=True)


def objective(trial: optuna.Trial) -> float:
    kernel = trial.suggest_categorical("kernel", ["linear", "rbf"])
    model = SVC(kernel=kernel, C=trial.suggest_float("C", 1e-2, 1e2, log=True))
    if kernel == "rbf":
        model.gamma = trial.suggest_float("gamma", 1e-4, 1.0, log=True)
    return float(cross_val_score(make_pipeline(StandardScaler(), model), X, Y, cv=3).mean())
