import numpy as np
import pandas as pd
import pytest

from hpo.benchmarks.competition import Competition
from hpo.benchmarks.protocol import checkpoints, score, write_official
from hpo.benchmarks.suite import expand
from hpo.records import Record, Study, Trace
from hpo.results import Results

SMALL, LARGE = Competition(1, 5), Competition(2, 10)


def record(optimizer, problem, errors, finished=True, budget=None):
    """`errors` maps a count of evaluations to the error that it reached."""
    trials = {
        "number": np.array(list(errors)) - 1,
        "state": np.full(len(errors), "COMPLETE"),
        "value": np.array(list(errors.values())) + problem.info.optimum,
    }
    study = Study("key", problem.name, optimizer, 0, budget or problem.official_budget)
    return Record(study, Trace(trials), finished)


def results(*records):
    return Results(
        "test", {problem.name: problem.info for problem in (SMALL, LARGE)}, list(records)
    )


def finals(optimizer, problem, *errors):
    return [record(optimizer, problem, {1: error}) for error in errors]


def test_budgets_and_checkpoints_are_the_competitions():
    budgets = [problem.official_budget for problem in expand("cec2020/f1")]
    assert budgets == [50_000, 1_000_000, 3_000_000, 10_000_000]
    assert checkpoints(LARGE) == [
        *(1000, 1584, 2511, 3981, 6309, 10000, 15848, 25118),
        *(39810, 63095, 100000, 158489, 251188, 398107, 630957, 1000000),
    ]
    assert expand("tables")[0].official_budget is None


def test_a_file_has_a_row_per_checkpoint_and_a_column_per_run(tmp_path):
    stopped = record("de", LARGE, {1: 9.0, 1000: 8.0, 1001: 7.0, 2600: 5e-9})
    write_official(results(stopped, record("de", LARGE, {1: 4.0, 10**6: 3.0})), tmp_path)
    table = np.loadtxt(tmp_path / "de_2_10.txt")
    assert table.T.tolist() == [[8, 7, 7] + [0] * 13, [4] * 15 + [3]]
    row = pd.read_csv(tmp_path / "errors.csv").iloc[0].tolist()
    assert row == ["de", 2, 10, 2, 0, 3, 1.5, 1.5, pytest.approx(4.5**0.5)]


def test_the_score_of_a_worked_example():
    table = score(
        results(
            *finals("a", SMALL, 1, 9),
            *finals("b", SMALL, 4, 4),
            *finals("a", LARGE, 2, 4),
            *finals("b", LARGE, 3, 3),
        )
    ).set_index("optimizer")
    # Best errors: a 1/4 and 2/3 of b's. Mean errors: a loses at D=5 and ties at D=10.
    error_a, error_b = 0.1 / 4 + 0.2 * 2 / 3, 0.3
    assert table.index.tolist() == ["a", "b"]
    assert table["score"].tolist() == pytest.approx(
        [50 + 50 * 0.4 / 0.5, 50 * error_a / error_b + 50]
    )


def test_solving_everything_scores_100():
    table = score(results(*finals("a", SMALL, 1e-9), *finals("b", SMALL, 1)))
    assert table["score"].tolist() == [100, 25]


def test_unfinished_pairs_and_other_budgets_are_left_out(tmp_path):
    partial = results(
        *finals("a", SMALL, 1),
        *finals("b", SMALL, 2),
        *finals("a", LARGE, 9),
        *finals("b", LARGE, 1),
        record("b", LARGE, {1: 1.0}, finished=False),
        record("c", SMALL, {1: 0.0}, budget=100),
    )
    files = {path.name for path in write_official(partial, tmp_path)}
    assert files == {"a_1_5.txt", "b_1_5.txt", "a_2_10.txt", "errors.csv", "score.csv"}
    assert score(partial)[["optimizer", "problems"]].to_numpy().tolist() == [["a", 1], ["b", 1]]


def test_any_label_gets_a_file_of_its_own_inside_the_folder(tmp_path):
    labels = ["../up", "/up", "up", "UP", "=1+1", "蜜獾", "x" * 300, "de(size=5)"]
    folder = tmp_path / "official"
    write_official(results(*(r for label in labels for r in finals(label, SMALL, 1))), folder)
    assert list(tmp_path.iterdir()) == [folder]
    assert len({path.name.lower() for path in folder.glob("*.txt")}) == len(labels)
    assert pd.read_csv(folder / "score.csv")["optimizer"].str[0].str.isalnum().all()
