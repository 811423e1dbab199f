from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpo
from hpo.optimizers.box import to_bounds, to_cube
from hpo.optimizers.stepper import CandidateError, Stepper, widest_batch
from hpo.search.names import configure, find


def finish(stepper):
    batches = []
    while not stepper.done:
        batches.append(stepper.ask())
        stepper.tell(((batches[-1] - 0.2) ** 2).sum(axis=1))
    return np.vstack(batches)


def plug_in(iterate, **methods):
    return type("PlugIn", (hpo.Optimizer,), {"iterate": iterate, **methods})(size=4)


@pytest.mark.parametrize("budget", [1, 2, 12, 13, 101])
def test_spends_exactly_the_budget_inside_the_cube(built_in, budget):
    stepper = Stepper(built_in, 3, budget, seed=0)
    x = finish(stepper)
    assert x.shape == (budget, 3)
    assert (abs(x) <= 1).all()
    assert stepper.ask().shape == (0, 3)
    assert stepper.pop.best_value == ((x - 0.2) ** 2).sum(axis=1).min()


def test_hostile_values_and_foreign_points_never_give_a_bad_candidate(built_in):
    rng = np.random.default_rng(0)
    values = [np.nan, np.inf, -np.inf, 0, 0, 1, 1e308, -1e308, 5e-324]
    for seed in range(12):
        stepper = Stepper(built_in, 1 + seed % 3, 200, seed)
        while not stepper.done:
            x = stepper.ask()
            assert (abs(x) <= 1).all()
            told = [x, x.round(), x * 1e-310][seed // 4]
            stepper.tell(rng.choice(values, len(x)), told)


def test_a_fork_at_any_batch_goes_on_alike_and_leaves_its_parent_alone(built_in):
    whole = finish(Stepper(built_in, 3, 70, seed=1))
    stepper = Stepper(built_in, 3, 70, seed=1)
    while not stepper.done:
        assert np.array_equal(finish(stepper.fork()), whole[stepper.evaluations :])
        x = stepper.ask()
        assert np.array_equal(finish(stepper.fork().fork()), whole[stepper.evaluations :])
        ahead = stepper.fork()
        ahead.tell(np.full(len(x), np.nan), -x)
        ahead.ask()
        stepper.tell(((x - 0.2) ** 2).sum(axis=1))
    assert stepper.failures == 0


def test_the_algorithm_learns_what_was_really_evaluated():
    stepper = Stepper(configure(find("hba"), {"size": 2}), 1, 10, seed=0)
    stepper.ask()
    assert stepper.tell([np.nan, 3], x=[[0.5], [0.25]])
    snapshot = stepper.snapshot()
    finish(stepper)
    assert (snapshot.iteration, snapshot.evaluations) == (0, 2)
    assert snapshot.x.tolist() == [[0.5], [0.25]]
    assert snapshot.f.tolist() == [np.inf, 3]
    assert (stepper.iterations, stepper.failures) == (4, 1)
    assert stepper.seconds > 0


def test_telling_the_wrong_number_of_values_is_refused():
    stepper = Stepper(configure(find("pso"), {}), 2, 100, seed=0)
    stepper.ask()
    with pytest.raises(ValueError, match="asked for"):
        stepper.tell([1.0])


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        ([[0, np.nan]], "NaN"),
        ([0, 0], r"shape \(2,\); expected \(n, 2\)"),
        ([[0, 0, 0]], r"shape \(1, 3\)"),
        ([[0, 0], [0]], "not an array"),
        (np.empty((0, 2)), "no candidates"),
    ],
)
def test_bad_candidates_are_refused(proposal, message):
    def iterate(self, pop, rng):
        yield proposal

    with pytest.raises(CandidateError, match=f"PlugIn .*{message}"):
        finish(Stepper(plug_in(iterate), 2, 20, seed=0))


def test_an_empty_stage_is_skipped_and_rows_choose_the_parents():
    def iterate(self, pop, rng):
        pop.keep_better((yield np.empty((0, 1))), rows=[])
        pop.keep_better((yield [[0.2], [1], [0.3]]), rows=[3, 0, 3])

    def start(self, pop, rng):
        return np.zeros(pop.x.shape, dtype=int)

    stepper = Stepper(plug_in(iterate, start=start), 1, 7, seed=0)
    finish(stepper)
    assert stepper.pop.x.ravel().tolist() == [0, 0, 0, 0.2]


def test_a_batch_of_another_size_cannot_overrun_the_population():
    def iterate(self, pop, rng):
        pop.keep_better((yield pop.x[:2]))

    with pytest.raises(ValueError, match="one candidate for each individual"):
        finish(Stepper(plug_in(iterate), 2, 20, seed=0))


def test_sizes_and_widths():
    @dataclass(frozen=True)
    class Needy(hpo.Optimizer):
        required: float

        def iterate(self, pop, rng):
            yield pop.x

    assert Needy(1.0).resolved_settings(15_000, 10) == {"size": 30, "required": 1.0}
    assert Needy(1.0).resolved_size(100, None) == 10
    widths = {"ihba": 60, "dbo": 30, "bas": 2, "lshade": 180}
    assert {name: widest_batch(configure(find(name), {}), 10, 15_000) for name in widths} == widths


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(-1e308, 1e308), st.floats(-1e308, 1e308), st.floats(-1, 1))
def test_the_cube_maps_onto_the_bounds(a, b, x):
    low, high = np.array([min(a, b)]), np.array([max(a, b)])
    first, point, last = to_bounds(np.array([[-1.0], [x], [1.0]]), low, high)
    assert first == low <= point <= high == last
    if high / 2 - low / 2 > 1e-3 * max(abs(a), abs(b), 1e-200):
        assert to_cube(point, low, high) == pytest.approx(x, abs=1e-9)
