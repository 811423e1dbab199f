"""LightGBM and XGBoost objectives with their pruning callbacks on AUC, as written for Optuna."""

import lightgbm
import xgboost
from optuna_integration import LightGBMPruningCallback, XGBoostPruningCallback
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

X, X_VAL, Y, Y_VAL = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)


def with_lightgbm(trial):
    settings = {
        "objective": "binary",
        "metric": "auc",
        "verbosity": -1,
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.5, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 2, 32, log=True),
    }
    validation = lightgbm.Dataset(X_VAL, Y_VAL)
    callbacks = [LightGBMPruningCallback(trial, "auc")]
    model = lightgbm.train(settings, lightgbm.Dataset(X, Y), 30, [validation], callbacks=callbacks)
    model.save_model("model.txt")
    return roc_auc_score(Y_VAL, model.predict(X_VAL))


def with_xgboost(trial):
    settings = {
        "objective": "binary:logistic",
        "eval_metric": "auc",
        "eta": trial.suggest_float("eta", 0.01, 0.5, log=True),
        "max_depth": trial.suggest_int("max_depth", 1, 6),
    }
    validation = xgboost.DMatrix(X_VAL, Y_VAL)
    model = xgboost.train(
        settings,
        xgboost.DMatrix(X, Y),
        30,
        evals=[(validation, "validation")],
        callbacks=[XGBoostPruningCallback(trial, "validation-auc")],
    )
    model.save_model("model.json")
    return roc_auc_score(Y_VAL, model.predict(validation))
