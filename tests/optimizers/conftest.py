import copy
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from hpo.optimizers.stepper import Stepper
from hpo.search.names import METAHEURISTICS, configure, find


@pytest.fixture(params=METAHEURISTICS)
def built_in(request):
    return configure(find(request.param), {})


def _smooth(x):
    return ((x - 0.3) ** 2).sum(axis=1) + np.sin(7 * x).sum(axis=1)


def _rough(x):
    """Has ties, and fails in part of the cube."""
    return np.where(x[:, 0] > 0.6, np.inf, _smooth(x).round(1))


def _iteration(stepper, f):
    trials, ended = [], False
    while not ended and not stepper.done:
        x = stepper.ask()
        trials += zip(x.tolist(), f(x).tolist(), strict=True)
        ended = stepper.tell(f(x))
    return trials if ended else None


def _as_lists(pop):
    arrays = {"x": pop.x, "f": pop.f, "g": pop.best, "grid": pop.grid, **pop.memory}
    return {name: np.array(value).tolist() for name, value in arrays.items()}


@pytest.fixture
def follows():
    """Assert that each iteration of whole searches equals `equations(state, rng, evaluate)`.

    They get the same random draws. `evaluate` checks a candidate against the algorithm's next one,
    and returns the clipped point and its value. `state` must end as the population does.
    """

    def check(optimizer, equations, budget=160):
        for seed, (f, dim) in enumerate(itertools.product((_smooth, _rough), (1, 2, 5))):
            stepper = Stepper(optimizer, dim, budget, seed, grid=[0.25] + [0] * (dim - 1))
            _iteration(stepper, f)
            while True:
                s = SimpleNamespace(**_as_lists(stepper.pop), tau=stepper.evaluations / budget)
                s.n, s.dim, s.g_value = len(s.x), dim, stepper.pop.best_value
                s.spent, s.budget = stepper.evaluations, budget
                rng = copy.deepcopy(stepper.rng)
                if (trials := _iteration(stepper, f)) is None:
                    break

                def evaluate(y, trials=trials):
                    x, value = trials.pop(0)
                    assert x == pytest.approx([min(max(v, -1), 1) for v in y], abs=1e-9)
                    return x, value

                equations(s, rng, evaluate)
                assert not trials
                for name, actual in _as_lists(stepper.pop).items():
                    if name != "g":
                        np.testing.assert_allclose(actual, vars(s)[name], atol=1e-9, err_msg=name)
            assert stepper.iterations >= 5

    return check
