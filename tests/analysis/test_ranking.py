"""The verdict, and which values enter it."""

from dataclasses import replace

import numpy as np
import pytest

from hpo.analysis.importance import importance
from hpo.analysis.ranking import compare
from hpo.goal import Goal

SEEDS = np.arange(10.0)


@pytest.mark.parametrize(("direction", "winner"), [("minimize", "low"), ("maximize", "high")])
def test_a_clear_winner_is_named_with_its_margin(build, direction, winner):
    # Seeds differ far more than optimizers, so only a paired test can see this.
    results = build.finals({"p": {"high": SEEDS + 0.25, "low": SEEDS}}, direction=direction)
    comparison = compare(results)
    assert comparison.winner == winner == comparison.table["optimizer"][0]
    for part in (f"{winner} is the best", "p = 0.002", "10 of 10", "4.75", "4.5"):
        assert part in comparison.verdict
    assert compare(results) is comparison


def test_too_few_seeds_conclude_nothing(build):
    problems = {f"p{n}": {"a": SEEDS[:5], "b": SEEDS[:5] + 9} for n in range(10)}
    comparison = compare(build.finals(problems))
    assert comparison.winner is None
    assert comparison.verdict.startswith("Nothing can be concluded from 5 seeds")
    assert "p (Holm)" not in comparison.table


def test_a_winner_must_beat_every_other(build):
    comparison = compare(build.finals({"p": {"a": SEEDS, "b": SEEDS, "c": SEEDS + 1}}))
    assert comparison.winner is None
    assert "better than c, but is not shown to be better than b" in comparison.verdict


def test_a_problems_scale_does_not_weigh_and_exceptions_are_named(build):
    small = {"a": SEEDS, "b": SEEDS + 1e-3}
    comparison = compare(
        build.finals({"p": small, "q": small, "r": {"a": SEEDS + 1e9, "b": SEEDS}})
    )
    assert comparison.winner == "a"
    assert "20 of 30" in comparison.verdict
    assert "on 1 problem another is better" in comparison.verdict


def test_errors_below_the_floor_tie(build):
    finals = {"p": {"a": 100 + 0 * SEEDS, "b": 100 + 1e-9 + 0 * SEEDS}}
    comparison = compare(build.finals(finals, optimum=100, floor=1e-8, measure="error"))
    assert comparison.table["W/T/L vs 1st"][1] == "0/10/0"


def test_unfinished_studies_are_compared_at_equal_evaluations(build):
    records = [build.record("far", seed, [5, 4, 3, 0]) for seed in range(10)]
    records += [build.record("near", s, [5, 2], budget=4, finished=False) for s in range(10)]
    comparison = compare(build.results(records))
    assert comparison.standings[0].values[:, 0].tolist() == [4, 2]
    assert "provisional: 10 of 20 studies" in comparison.verdict


def test_a_seed_that_has_barely_started_does_not_cut_the_others(build):
    records = [build.record(name, seed, [3, 2, 1]) for name in "ab" for seed in range(4)]
    records[-1] = build.record("b", 3, [3], budget=3, finished=False)
    standing = compare(build.results(records)).standings[0]
    assert (standing.seeds, standing.evaluations) == ([0, 1, 2], 3)


def test_a_study_that_stopped_early_keeps_its_best(build):
    records = [build.record("early", 0, [0], budget=3), build.record("late", 0, [3, 2, 1])]
    assert compare(build.results(records)).standings[0].values.tolist() == [[0], [1]]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_failed_studies_come_last_and_are_not_dropped(build, direction):
    records = [build.record("sound", seed, [1]) for seed in range(10)]
    records += [build.record("failing", seed, [np.nan]) for seed in range(10)]
    records += [
        build.record("crashing", seed, [], budget=1, finished=False, error="KeyError")
        for seed in range(10)
    ]
    comparison = compare(build.results(records, direction=direction))
    assert comparison.table["rank"].tolist() == ["1.00", "2.50", "2.50"]
    assert comparison.winner is None
    assert comparison.verdict.startswith("Nothing can be concluded while crashing crashes")
    assert "10 of 30 studies ended in an error" in comparison.verdict

    records[0].error = "The final fit failed, after a whole search."
    assert compare(build.results(records[:20], direction=direction)).winner == "sound"


def test_references_are_shown_but_not_ranked(build):
    records = build.finals({"p": {"a": SEEDS + 1, "b": SEEDS + 2}}).records
    records += [build.record("untuned", seed, [0], reference=True) for seed in range(10)]
    comparison = compare(build.results(records))
    assert comparison.winner == "a"
    assert comparison.table.iloc[-1].tolist()[:2] == ["untuned", "reference"]


def test_problems_may_differ_in_seeds_and_budget(build):
    records = build.finals({"many": {"a": SEEDS, "b": SEEDS + 1}}).records
    records += [build.record(k, 7, [9, 8, v], "few") for k, v in (("a", 2), ("b", 1))]
    comparison = compare(build.results(records))
    assert comparison.ranks[0].tolist() == [1] * 7 + [1.5, 1, 1]


def test_the_table_fits_a_terminal(build):
    results = build.diagnosis(["a" * 90, "b"])
    lines = compare(results).table.to_string(index=False).splitlines()
    assert max(map(len, lines)) <= 80
    assert "test acc." in lines[0]


def test_importance_credits_the_cause_and_not_its_companion(build):
    rng = np.random.default_rng(0)
    cause, kind = rng.random(600), rng.choice(np.array(["a", 1, None], dtype=object), 600)
    params = {"cause": cause, "companion": cause + rng.normal(0, 0.3, 600), "kind": kind}
    record = build.record("a", 0, (cause - 0.3) ** 2 + 0.15 * (kind == 1), params=params)
    shares = importance([record], Goal()).shares
    assert shares["cause"] > shares["kind"] > 0.1
    assert shares["companion"] < 0.01

    record.trace.counts = replace(record.trace.counts, evaluations=10_000)
    assert importance([record], Goal()) is None, "improvements alone are no sample"


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_importance_credits_what_got_trials_pruned(build, direction, sign):
    cause, minor = np.random.default_rng(0).random((2, 400))
    values = np.where(cause > 0.3, np.nan, sign * (minor + 0.1 * cause))
    record = build.record("a", 0, values, params={"cause": cause, "minor": minor})
    record.trace.trials["state"] = np.where(cause > 0.3, "PRUNED", "COMPLETE")
    shares = importance([record], Goal(direction)).shares
    assert shares["cause"] > 0.5 > 0.1 > shares["minor"]
