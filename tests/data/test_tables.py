import numpy as np
import pandas as pd
import pytest

import hpo
from hpo.errors import InputError
from hpo.workloads.tabular import Tabular


@pytest.fixture
def load(tmp_path):
    def load(table, name="t.csv", write=pd.DataFrame.to_csv, **settings):
        write(table, tmp_path / name, index=False)
        return Tabular(data=tmp_path / name, **{"label": "fault", **settings}).load()

    return load


def european(table, path, index):
    text = table.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=index)
    path.write_text("Prüfstand 2;;\n\n" + text + ";;;;\n", "utf-8-sig", newline="\r\n")


def workbook(table, path, index):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["a test"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=index)


@pytest.mark.parametrize(
    ("name", "write"),
    [("t.csv", european), ("t.XLSX", workbook), ("t.parquet", pd.DataFrame.to_parquet)],
)
def test_every_format_gives_the_same(name, write, load, table):
    clean, other = load(table, group="machine"), load(table, name, write, group="machine")
    assert other.classes == ("défaut", "None", "open")
    assert clean.features == ("current", "speed", "mode=auto", "mode=hand")
    np.testing.assert_array_equal(clean.inputs[:, :2], table[["current", "speed"]])
    np.testing.assert_array_equal(clean.inputs[:, 3], table["mode"] == "hand")
    for field in ("inputs", "y", "runs"):
        np.testing.assert_array_equal(getattr(other, field), getattr(clean, field))


def test_groups_are_the_runs(load, table):
    data = load(table, group="machine")
    assert data.runs.tolist() == [0, 1, 2, 3, 4] * 24


def test_without_groups_each_class_is_cut_into_contiguous_blocks(load, table):
    data = load(table)
    assert np.bincount(data.runs).tolist() == [8] * 15
    assert np.count_nonzero(np.diff(data.runs)) == 14
    assert any("no honest test" in line for line in data.origin.notes)


def test_columns_that_give_the_answer_away_are_left_out(load, table):
    extra = table.assign(
        id=np.arange(120) * 7 + np.arange(120) % 3,
        when=pd.date_range("2024-01-01", periods=120, freq="min"),
        code=pd.factorize(table["fault"])[0],
        meaning=table["fault"] + " (checked)",
    )
    data = load(extra, ignore=["machine", "MODE"])
    assert data.features == ("current", "speed")
    assert sum("left out" in line for line in data.origin.notes) == 4


def test_labels_that_look_like_numbers_stay_apart(load, table):
    data = load(table.assign(fault=np.repeat(["1.1", "1.10", "007"], 40)))
    assert set(data.classes) == {"1.1", "1.10", "007"}


@pytest.mark.parametrize(
    ("cell", "settings", "message"),
    [
        (("current", None), {}, r"t.csv: line 7, column 'current': a value is missing"),
        (("speed", "fast"), {}, "line 7, column 'speed': 'fast' is not"),
        (("fault", None), {}, "line 7, column 'fault': a value is missing"),
        (("mode", None), {}, "line 7, column 'mode': a value is missing"),
        (("fault", "opne"), {}, "'opne' has only 1 row"),
        (("mode", "auto"), {"label": "falt"}, "Did you mean 'fault'"),
        (("mode", "auto"), {"group": "fault", "ignore": "sped"}, "Did you mean 'speed'"),
    ],
)
def test_what_is_wrong_is_named(cell, settings, message, load, table):
    table = table.astype(object)
    table.loc[5, cell[0]] = cell[1]
    with pytest.raises(InputError, match=message):
        load(table, **settings)


@pytest.mark.parametrize("model", ["boosted-trees", "extra-trees", "hkelm", "dbn"])
def test_each_model_learns_and_classifies_raw_rows(model, table, tmp_path):
    table.to_csv(path := tmp_path / "t.csv", index=False)
    workload = Tabular(data=path, label="fault", group="machine", model=model, folds=2)
    data, context = workload.load(), hpo.Context(seed=1)
    assert workload.evaluate(data, workload.untuned(), context) < 0.45
    final = workload.finish(data, workload.untuned(), context)
    held_out = table.iloc[[int(name.split()[1]) - 1 for name in final.model.held_out]]
    assert held_out["machine"].nunique() == 1
    accuracy = np.mean(final.model.predict(held_out) == held_out["fault"])
    assert accuracy == final.metrics["test_accuracy"] > 0.55
