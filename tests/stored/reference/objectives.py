"""Objectives with all that steers a search: mixed types, failures, reports and branches."""

import math

import optuna


def mixed(params, report):
    if params["x"] < -4:
        return math.nan
    loss = (params["x"] - 2) ** 2 + abs(math.log10(params["lr"]) + 3) + abs(params["depth"] - 8)
    loss += params["act"] is not None
    report(1, loss + 1)
    return loss


def branching(trial, moving_range=True):
    x = trial.suggest_float("x", -1, 1)
    if trial.suggest_categorical("kind", ["a", "b"]) == "a":
        top = trial.suggest_float("top", 1, 3)
        gain = -1 - x * x - trial.suggest_float("below", 0, top if moving_range else 3)
    else:
        gain = -((x - 0.5) ** 2) - abs(trial.suggest_int("n", 0, 20) - 13) / 10
    trial.report(gain - 1, 1)
    if trial.should_prune():
        raise optuna.TrialPruned
    return gain if x < 0.9 else math.nan


def branches(trial):
    """Without the range that depends on another parameter, which 0.1.0's runs left to chance."""
    return branching(trial, moving_range=False)
