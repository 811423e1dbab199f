import math
import random

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from hpo.running.remote_trial import RemoteTrial
from hpo.samplers.method import Outcome


@pytest.fixture(autouse=True)
def _silent_optuna():
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    yield
    optuna.logging.set_verbosity(level)


@pytest.fixture
def mixed():
    return {
        "x": FloatDistribution(-5, 5),
        "lr": FloatDistribution(1e-5, 1, log=True),
        "drop": FloatDistribution(0, 0.9, step=0.1),
        "units": IntDistribution(1, 512, log=True),
        "depth": IntDistribution(2, 14, step=3),
        "act": CategoricalDistribution(["relu", None, 3, 0.5, True]),
    }


@pytest.fixture
def mixed_loss():
    def loss(p):
        smooth = (p["x"] - 2) ** 2 + (math.log10(p["lr"]) + 3) ** 2 + (p["drop"] - 0.3) ** 2
        return (
            smooth + abs(math.log2(p["units"]) - 5) + abs(p["depth"] - 8) + (p["act"] is not None)
        )

    return loss


@pytest.fixture
def conditional():
    def objective(trial):
        x = trial.suggest_float("x", -1, 1)
        if trial.suggest_categorical("kind", ["a", "b"]) == "a":
            return 1 + x**2 + trial.suggest_float("a", 0, 1)
        return (x - 0.5) ** 2 + (trial.suggest_int("b", 0, 20) - 13) ** 2 / 100

    return objective


@pytest.fixture
def drive():
    """Plays the scheduler: asks for all it can, and finishes trials in an order set by `order`."""

    def evaluate(objective, by_run, number, params, space):
        trial = RemoteTrial(number, 0, params, space) if by_run else None
        value = objective(trial or params)
        if trial:
            params, space = trial.params, trial.distributions
        if math.isnan(value):
            return Outcome(number, TrialState.FAIL, None, params, space)
        return Outcome(number, TrialState.COMPLETE, value, params, space)

    def drive(search, objective, order=None, stored=(), by_run=False):
        rng, running, outcomes = random.Random(order), [], {o.number: o for o in stored}
        while True:
            while (order is not None or not running) and (asked := search.ask()):
                if asked[0] in outcomes:
                    search.tell(outcomes[asked[0]])
                else:
                    running.append(asked)
            if not running:
                return [outcomes[n] for n in sorted(outcomes)]
            asked = running.pop(rng.randrange(len(running)))
            outcomes[asked[0]] = evaluate(objective, by_run, *asked)
            search.tell(outcomes[asked[0]])

    return drive
