"""Swarms under `parallel: all`, on a clock, and any search as it goes on to a larger budget."""

import math
import random
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from hpo.goal import Goal
from hpo.history import History
from hpo.optimizers.base import Optimizer
from hpo.optimizers.stepper import Stepper
from hpo.pace import Free
from hpo.search.catalog import method
from hpo.search.metaheuristic import Metaheuristic
from hpo.search.names import METAHEURISTICS
from hpo.trial import Trial

SPACE = {name: FloatDistribution(-1, 1) for name in "abc"}


def sphere(params):
    return sum((value - 0.3) ** 2 for value in params.values())


def ended(trial, objective=sphere):
    value = objective(trial.params)
    if math.isnan(value):
        return replace(trial, state="FAIL" if trial.number % 2 else "PRUNED")
    return replace(trial, state="COMPLETE", values=(value,))


def free(name, budget, space=SPACE, seed=0, conditions=None, **settings):
    found = method(name, settings) if isinstance(name, str) else Metaheuristic("mine", name)
    history = History(Goal(), space or {}, learns=space is None, conditions=conditions)
    return found.start_free(history, budget, seed)


def run(search, workers, finish=ended, watch=lambda trial, running: None):
    """Keep all workers busy, and end trials in a random order. Gives the trials by number."""
    rng, running, trials = random.Random(0), [], search.history.trials
    while running or len(trials) < search.budget:
        while len(running) < workers and len(trials) < search.budget:
            trial = search.ask(Free())
            assert trial is not None
            watch(trial, running)
            running.append(trial)
        search.tell(finish(running.pop(rng.randrange(len(running)))))
    return [trials[number] for number in sorted(trials)]


def not_running(trial, running):
    assert all(trial.params != other.params for other in running)


@dataclass(frozen=True, kw_only=True)
class Listener(Optimizer):
    """Has batches of random sizes. Its memory has all that it was told, and its progress."""

    asked: list = field(default_factory=list)

    def start(self, pop, rng):
        x, f = yield rng.uniform(-1, 1, pop.x.shape)
        pop.memory.update(x=x, f=f)

    def iterate(self, pop, rng):
        for _ in range(2):
            self.asked.append(pop.progress)
            x, f = yield rng.uniform(-1, 1, (rng.integers(1, 4), len(pop.best)))
            pop.memory.update(x=np.r_[pop.memory["x"], x], f=np.r_[pop.memory["f"], f])


@pytest.mark.parametrize("name", METAHEURISTICS)
def test_with_one_worker_it_is_the_algorithm_itself(name, start, drive):
    batched = start(name, SPACE, 90)
    expected, search = drive(batched, sphere), free(name, 90)
    assert method(name, {}).has_generations(90)
    assert run(search, workers=1) == expected
    for ours, theirs in zip(*(s.trace().populations for s in (search, batched[0])), strict=True):
        assert np.array_equal(ours.x, theirs.x)


@pytest.mark.parametrize("name", METAHEURISTICS)
def test_it_never_waits_nor_repeats_a_running_trial(name, mixed, mixed_loss):
    def flaky(params):
        return math.nan if params["x"] < -2 else mixed_loss(params)

    search = free(name, 200, mixed)
    run(search, 40, lambda trial: ended(trial, flaky), not_running)
    trace = search.trace()
    assert trace.counts.failures
    assert trace.counts.pruned
    assert trace.counts.iterations == len(trace.populations) - 1 > 2


@pytest.mark.parametrize("name", ["ihba", "bas", "ecwgeo", "dbo", "lshade"])
def test_it_beats_random_search(name):
    def best(name, seed):
        return min(trial.value for trial in run(free(name, 600, seed=seed), workers=16))

    assert all(best(name, seed) < best("random", seed) / 4 for seed in range(2))


def test_a_proposal_takes_few_steps_however_many_trials_run(monkeypatch):
    steps, tell = [], Stepper.tell
    monkeypatch.setattr(Stepper, "tell", lambda *arguments: steps.append(1) or tell(*arguments))
    run(free("bas", 2500), workers=1000)
    assert 2500 / 2 < len(steps) < 2500 * 5


def test_a_small_space_is_filled_before_a_running_trial_is_repeated():
    space = {
        "kind": CategoricalDistribution(["a", "b"]),
        "n": IntDistribution(1, 40, log=True),
        "m": IntDistribution(1, 4),
    }
    search = free("ihba", 300, space, conditions={"m": {"kind": ["a"]}})
    trials = [search.ask(Free()) for _ in range(250)]
    assert len({repr(trial.params) for trial in trials[:200]}) == 200
    search.tell(replace(trials[7], state="FAIL"))
    if all(trial.params != trials[7].params for trial in trials[200:]):
        assert search.ask(Free()).params == trials[7].params


def test_every_result_is_told_once_at_its_own_point():
    search = free(Listener(size=5), 300)
    trials = run(search, workers=25)
    memory = search.trace().populations[-1].memory
    assert len(trials) - 6 < len(set(memory["f"])) == len(memory["f"])
    assert set(memory["f"]) <= {trial.value for trial in trials}
    assert np.allclose(((memory["x"] - 0.3) ** 2).sum(axis=1), memory["f"])


@pytest.mark.parametrize("proposed", [True, False])
def test_a_start_point_joins_the_population(proposed):
    search, point = free("de", 40), dict.fromkeys(SPACE, 0.3)
    if proposed:
        search.ask(Free())
    search.history.add(Trial(0, point, SPACE))
    search.tell(ended(Trial(0, point, SPACE)))
    run(search, workers=8)
    last = search.trace().populations[-1]
    assert np.allclose(last.x[last.f.argmin()], 0.3)


def test_it_keeps_its_results_when_the_space_grows():
    def finish(trial):
        rng, names = random.Random(trial.number), "ab" if trial.number < 30 else "abc"
        params = {name: trial.params.get(name, rng.uniform(-1, 1)) for name in names}
        return ended(replace(trial, params=params, distributions={n: SPACE[n] for n in names}))

    search = free(Listener(size=5), 100, space=None)
    trials = run(search, 10, finish)
    trace = search.trace()
    assert list(trace.space) == ["a", "b", "c"]
    assert {trial.value for trial in trials[:30]} <= set(trace.populations[-1].memory["f"])
    assert trace.counts.random_fallbacks < 2 * 10 + 30


def test_looking_at_a_study_does_not_change_it():
    watched = free("dbo", 120)
    expected = run(free("dbo", 120), workers=20)
    assert run(watched, 20, watch=lambda trial, running: watched.trace()) == expected


def on_a_clock(search, trials):
    """Run `trials` trials on eight workers, while the time runs out evenly."""
    running = []
    for number in range(trials):
        search.history.progress = number / trials
        running.append(search.ask(Free()))
        if len(running) == 8:
            search.tell(ended(running.pop(number % 8)))
    return search.trace()


def test_progress_follows_the_clock():
    listener = Listener()
    on_a_clock(free(listener, 1_000_000), 200)
    assert min(listener.asked) < 0.2
    assert 0.95 < max(listener.asked) < 1
    assert np.diff(np.unique(listener.asked)).max() < 0.05


def test_lshade_shrinks_with_the_clock_from_a_modest_size():
    sizes = [len(each.f) for each in on_a_clock(free("lshade", 1_000_000), 400).populations]
    assert sizes[0] == 34
    assert sizes[-1] <= 5


UNSCHEDULED = [
    ("auto", {}),
    ("pso", {"guided": True}),
    ("random", {}),
    ("qmc", {}),
    ("grid", {"points": 3}),
    ("tpe", {}),
    ("cmaes", {}),
    ("cmaes", {"n_startup_trials": 6}),
]


def extended(started, budgets, workers, look=False):
    """The trials of a study that is extended as soon as, or with `look` only after, it must be."""
    (search, pace), running = started, []
    for budget in budgets:
        if look:
            while running:
                search.tell(ended(running.pop()))
            search.trace()
        if budget != budgets[0]:
            search.extend(budget)
        while len(search.history.trials) < search.budget:
            if len(running) < workers and (trial := search.ask(pace)):
                running.append(trial)
            elif running:
                search.tell(ended(running.pop()))
    while running:
        search.tell(ended(running.pop()))
    return [search.history.trials[number] for number in range(search.budget)]


@pytest.mark.parametrize(("name", "settings"), UNSCHEDULED)
def test_without_a_schedule_an_extended_study_equals_the_larger(name, settings, start, drive):
    expected = drive(start(name, SPACE, 22, **settings), sphere)
    for budgets in [(1, 22), (4, 13, 22)]:
        assert not method(name, settings).has_schedule(budgets[0], 22)
        assert extended(start(name, SPACE, budgets[0], **settings), budgets, 3) == expected


@pytest.mark.parametrize("name", [*METAHEURISTICS, "grid"])
def test_a_method_whose_trials_follow_the_budget_has_a_schedule(name, start, drive):
    small, large = (drive(start(name, SPACE, budget), sphere) for budget in (50, 200))
    assert small != large[: len(small)] or name == "bas"  # its steps follow only long budgets
    assert method(name, {}).has_schedule(50, 200)


def test_auto_has_a_schedule_above_its_limit():
    auto = method("auto", {})
    assert not auto.has_schedule(50, 2000)
    assert auto.has_schedule(2000, 2001)
    assert auto.has_schedule(3000, 4000)


@pytest.mark.parametrize("name", METAHEURISTICS)
def test_an_extended_swarm_keeps_its_trials_whatever_the_timing(name, start, drive):
    budgets, first = (37, 40, 75, 150), start(name, SPACE, 37)
    expected, started = drive(first, sphere), start(name, SPACE, 37)
    trials = extended(started, budgets, workers=1)
    assert trials[:37] == expected
    assert trials[:75] == extended(start(name, SPACE, 37), budgets[:3], workers=1)
    assert trials == extended(start(name, SPACE, 37), budgets, workers=50)
    assert trials == extended(start(name, SPACE, 37), budgets, workers=3, look=True)

    before, after = first[0].trace().populations, started[0].trace().populations
    assert all(np.array_equal(a.x, b.x) for a, b in zip(before, after, strict=False))
    assert after[-1].evaluations > 130
    assert all(len(each.x) <= len(before[-1].x) for each in after[len(before) :])


@pytest.mark.parametrize("name", ["ihba", "bas", "lshade"])
def test_an_overlapping_swarm_goes_on_from_its_population(name):
    search, unwatched = free(name, 120), free(name, 120)
    first = run(search, workers=10)
    run(unwatched, workers=10)
    before = search.trace().populations
    for each in (search, unwatched):
        each.extend(400)
    trials, after = run(search, workers=10), search.trace().populations
    assert trials == run(unwatched, workers=10)
    assert all(np.array_equal(a.x, b.x) for a, b in zip(before, after, strict=False))
    assert min(trial.value for trial in trials) < min(trial.value for trial in first)


def test_a_finished_grid_is_extended_by_a_finer_one():
    history = History(Goal(), {"a": FloatDistribution(0, 4), "b": FloatDistribution(0, 4)}, False)
    search = method("grid", {}).start_free(history, 10, 0)
    coarse = [tuple(trial.params.values()) for trial in iter(lambda: search.ask(Free()), None)]
    search.extend(30)
    fine = [tuple(trial.params.values()) for trial in iter(lambda: search.ask(Free()), None)]
    assert sorted(coarse) == [(a, b) for a in (0, 2, 4) for b in (0, 2, 4)]
    assert sorted(coarse + fine) == [(a, b) for a in range(5) for b in range(5)]


def test_a_study_on_a_clock_does_not_plan_for_its_nominal_budget():
    for name, settings in [("auto", {}), ("pso", {"guided": True})]:
        assert not method(name, settings).on_a_clock().has_schedule(100, 1_000_000)
    lshade = method("lshade", {}).on_a_clock()
    search = lshade.start_free(History(Goal(), SPACE, learns=False), 1_000_000, 0)
    size = len(on_a_clock(search, 60).populations[0].f)
    assert lshade.free_settings(1_000_000, len(SPACE))["size"] == size
