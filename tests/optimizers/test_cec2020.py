import csv
import pickle
from pathlib import Path

import minionpy
import numpy as np
import pytest

import hpo
from hpo.benchmarks import cec2020
from hpo.benchmarks.cec import PAIRS


def test_all_reference_values():
    lines = Path(__file__).with_name("cec2020_reference.csv").read_text().splitlines()
    rows = list(csv.DictReader(line for line in lines if not line.startswith("#")))
    pairs = [(int(row["function"]), int(row["dim"])) for row in rows]
    assert (len(rows), len(PAIRS), set(pairs)) == (528, 38, set(PAIRS))
    for pair, row in zip(pairs, rows, strict=True):
        value = cec2020(*pair)(np.array(row["x"].split(), dtype=float))
        assert value == pytest.approx(float(row["value"]), rel=1e-9), pair


@pytest.mark.parametrize(("number", "dim"), PAIRS)
def test_values_do_not_depend_on_the_batch(number, dim):
    f = cec2020(number, dim)
    x = np.random.default_rng(0).uniform(-100, 100, (301, dim))
    values = f(x)
    assert values.tolist() == [f(point) for point in x]
    assert np.array_equal(f(np.asfortranarray(x)[::-1])[::-1], values)
    assert np.array_equal(pickle.loads(pickle.dumps(f))(x[7:40]), values[7:40])
    assert f(x[:0]).shape == (0,)
    assert abs(f(f.minimizer) - f.optimum) < 1e-10
    assert f.bounds.tolist() == [[-100, 100]] * dim


@pytest.mark.parametrize("pair", [p for p in PAIRS if p[0] != 4 and p != (6, 15)], ids=str)
def test_agrees_with_minionpy_where_the_editions_agree(pair):
    rng = np.random.default_rng(1)
    scales = np.geomspace(1e-6, 1e4, 100)[:, None]  # from the optimum to far outside the box
    x = cec2020(*pair).minimizer + scales * rng.standard_normal((100, pair[1]))
    expected = minionpy.CEC2020Functions(*pair)(x.tolist())
    np.testing.assert_allclose(cec2020(*pair)(x), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cec2020(11), "functions 1 to 10"),
        (lambda: cec2020(7, dim=5), "dimensions 10, 15, 20; got 5"),
        (lambda: cec2020(1, dim=30), "dimensions 5, 10, 15, 20"),
        (lambda: cec2020(1)(np.zeros((10, 3))), r"takes shape \(n, 10\)"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(hpo.InputError, match=message):
        call()
