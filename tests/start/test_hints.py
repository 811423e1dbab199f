"""What the searches make of earlier results."""

from dataclasses import replace

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution

from hpo.goal import Goal
from hpo.history import History
from hpo.optimizers.guide import Domain
from hpo.optimizers.transfer import Earlier
from hpo.pace import Free
from hpo.search import catalog
from hpo.start import Hint, Start

SPACE = {name: FloatDistribution(0, 1) for name in "abcd"}


def loss(params):
    return sum((params[name] - 0.8) ** 2 for name in "abcd")


def hints(function=loss, low=0.0, high=1.0):
    points = np.random.default_rng(7).uniform(low, high, (60, 4)).tolist()
    params = [dict(zip(SPACE, point, strict=True)) for point in points]
    return tuple(Hint(each, function(each)) for each in params)


def trials(
    name, sources, budget=12, seed=0, direction="minimize", space=SPACE, freely=False, **keys
):
    goal, method = Goal(direction), catalog.method(name, keys)
    history = History(goal, space, learns=False)
    history.start = Start(sources=tuple(sources))
    search, pace = method.start(history, budget, seed)
    if freely:
        search, pace = method.start_free(history, budget, seed), Free()
    while trial := search.ask(pace):
        search.tell(replace(trial, state="COMPLETE", values=(goal.as_loss(loss(trial.params)),)))
    return [trial.params for trial in history.trials.values()]


@pytest.mark.parametrize("freely", [False, True])
@pytest.mark.parametrize(
    ("name", "keys"), [("auto", {}), ("ihba", {"guided": True}), ("tpe", {"direction": "maximize"})]
)
def test_a_model_proposes_new_points_in_the_light_of_the_hints(name, keys, freely):
    earlier = hints()
    warm, cold = (trials(name, each, freely=freely, **keys)[4:] for each in ([earlier], []))
    assert not any(hint.params in warm for hint in earlier)
    assert np.median(list(map(loss, warm))) < np.median(list(map(loss, cold))) / 2


@pytest.mark.parametrize("name", ["auto", "tpe"])
def test_the_scale_and_offset_of_hints_do_not_matter(name):
    scaled = hints(lambda params: 1e3 * loss(params) - 1e6)
    plain, moved = (trials(name, [each], 8, parallel=1) for each in (hints(), scaled))
    assert moved == [pytest.approx(params, abs=1e-3) for params in plain]


def test_auto_leaves_the_ranges_of_the_hints_for_an_optimum_outside():
    earlier = hints(high=0.5)
    assert min(map(loss, trials("auto", [earlier], 20))) < min(h.loss for h in earlier) / 10


def test_results_count_as_far_as_they_agree_with_the_studys_own():
    x = np.linspace(-1, 1, 9)[:, None]
    earlier, own = Earlier(x, np.arange(9.0), Domain.continuous(1)), x[[0, 2, 5]]
    rows, losses = earlier.usable(3, own, np.array([10.0, 14, 20]))
    assert (rows.tolist(), losses.tolist()) == ([1, 3, 4, 6, 7, 8], [12, 16, 18, 22, 24, 26])
    rows, losses = earlier.usable(4, own, np.array([10.0, 11, 41]))  # the same order only
    assert losses[:3].tolist() == [10.5, 21, 31]
    assert not len(earlier.usable(3, own, np.array([10.0, 11, 41]))[0])
    assert not len(earlier.usable(4, own, np.array([20.0, 14, 10]))[0])


def test_hints_from_the_opposite_objective_are_dropped_and_a_good_source_is_kept():
    opposite = hints(lambda params: -loss(params))
    assert min(map(loss, trials("auto", [opposite], 40))) < 0.02
    both = trials("auto", [opposite, hints(low=0.3)], 16)
    assert np.median(list(map(loss, both[10:]))) < 0.1


@pytest.mark.parametrize("freely", [False, True])
@pytest.mark.parametrize(("name", "keys"), [("pso", {"size": 8}), ("cmaes", {"popsize": 6})])
def test_half_of_a_first_population_is_the_best_hints(name, keys, freely):
    best = [hint.params for hint in sorted(hints(), key=lambda hint: hint.loss)]
    found = trials(name, [hints()], 24, freely=freely, **keys)
    assert found[:4] == best[:4]
    assert found[4] not in best
    cold = trials(name, [], 24, freely=freely, **keys)
    assert np.mean(list(map(loss, found[8:16]))) < np.mean(list(map(loss, cold[8:16])))


@pytest.mark.parametrize("name", ["auto", "tpe", "gp", "optuna.samplers:NSGAIISampler"])
def test_hints_need_not_have_a_new_parameter(name):
    space = SPACE | {"new": CategoricalDistribution(["p", "q"])}
    keys = {"population_size": 2} if "NSGA" in name else {}
    found = trials(name, [hints()], 6, space=space, parallel=1, **keys)
    best = min(hints(), key=lambda hint: hint.loss).params
    assert found[0] == best | {"new": found[0]["new"]}
    assert len(found) == 6
