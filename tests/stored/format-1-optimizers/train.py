"""An objective with a declared space, and one that defines its space as it runs."""

import os
import time

import optuna


def loss(params, report):
    value = (params["x"] - 1) ** 2 + abs(params["units"] - 9) / 9 + (params["kind"] == "a")
    for step in (1, 2):
        report(step, value + 1 / step)
    return value


def gain(trial):
    time.sleep((trial.number == 10) * float(os.environ.get("GAIN_SECONDS", 0)))
    value = -abs(trial.suggest_float("x", -1, 1) - 0.3)
    if trial.suggest_categorical("model", ["linear", "tree"]) == "tree":
        value += 0.5 - abs(trial.suggest_int("depth", 1, 9) - 4) / 4
    trial.set_user_attr("twice", 2 * value)
    trial.report(value - 1, 1)
    if trial.should_prune():
        raise optuna.TrialPruned
    if value < -1.2:
        raise ValueError("diverged")
    return value
