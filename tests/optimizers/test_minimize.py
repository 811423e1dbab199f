import subprocess
import sys

import numpy as np
import pytest

import hpo
from hpo.benchmarks import cec2020
from hpo.benchmarks.cec import checkpoints_for
from hpo.optimizers.ihba import IHBA
from hpo.search.names import available, configure, find

BOX = [(-5, 5), (0, 10)]


def sphere(x):
    return ((x - 1) ** 2).sum(axis=1)


def test_a_short_search_keeps_everything():
    seen = []

    def f(x):
        seen.append(x.copy())
        x -= 1  # writing to the argument must not change the record
        return (x**2).sum(axis=1, keepdims=True)

    result = hpo.minimize(f, "pso", budget=205, bounds=BOX, size=10)
    assert np.array_equal(result.x, np.vstack(seen))
    assert np.array_equal(result.values, sphere(result.x))
    assert result.numbers.tolist() == list(range(205))
    assert result.best_value == result.values.min() == sphere(result.best_x[None])
    assert [p.evaluations for p in result.populations] == list(range(10, 201, 10))
    assert (result.evaluations, result.counts.iterations, result.settings["size"]) == (205, 19, 10)


def test_a_long_search_keeps_exactly_the_improvements(built_in):
    def f(x):
        return np.where(x[:, 0] > 4, np.nan, sphere(x))

    everything = hpo.minimize(f, built_in, budget=6001, bounds=BOX * 4, keep="all")
    thinned = hpo.minimize(f, built_in, budget=6001, bounds=BOX * 4)
    best, expected = np.inf, []
    for number, value in enumerate(everything.values):
        if value < best:
            best = value
            expected.append(number)
    assert thinned.numbers.tolist() == expected
    assert np.array_equal(thinned.x, everything.x[expected])
    assert thinned.best_value == everything.best_value == best
    assert thinned.counts.failures == np.isnan(everything.values).sum()
    assert len(thinned.populations) <= 16
    assert thinned.populations[-1].evaluations == 6001


def test_checkpoints():
    assert checkpoints_for(1_000_000, 10) == [
        *(1000, 1584, 2511, 3981, 6309, 10000, 15848, 25118),
        *(39810, 63095, 100000, 158489, 251188, 398107, 630957, 1000000),
    ]
    assert checkpoints_for(50_000, 5)[::5] == [400, 2000, 10_000, 50_000]
    result = hpo.minimize(sphere, "de", budget=3000, bounds=BOX, size=10, checkpoints=[95, 500])
    assert [p.evaluations for p in result.populations] == [100, 500]


def test_stops_at_the_target():
    f = cec2020(1, dim=5)
    result = hpo.minimize(f, "L-SHADE", budget=50_000, target=f.optimum + 1e-8)
    assert result.best_value - f.optimum < 1e-8 <= result.values[0] - f.optimum
    assert result.evaluations < 50_000
    assert result.populations[-1].evaluations == result.evaluations


@pytest.mark.parametrize("budget", [50, 3000])
def test_when_every_evaluation_fails_there_is_no_best(budget):
    result = hpo.minimize(lambda x: x[:, 0] * np.nan, "ihba", budget=budget, bounds=BOX)
    assert np.isnan([result.best_value, *result.best_x]).all()
    assert result.counts.failures == budget


def test_repeats_are_counted():
    assert hpo.minimize(sphere, "de", budget=40, bounds=[(2, 2)]).counts.repeats == 39


def test_name_class_and_instance_agree_and_seeds_differ():
    def trials(optimizer, **more):
        return hpo.minimize(sphere, optimizer, budget=60, bounds=BOX, **more).x

    expected = trials("ihba", size=7, oas=False)
    assert np.array_equal(trials(IHBA, size=7, oas=False), expected)
    assert np.array_equal(trials(IHBA(size=7), oas=False), expected)
    assert not np.array_equal(trials(IHBA(size=7, oas=False), seed=1), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizer": "ihab"}, "Did you mean 'ihba'"),
        ({"optimizer": "json:JSONDecoder"}, "not a subclass of hpo.Optimizer"),
        ({"optimizer": "TPE"}, "tpe is not a subclass .* It runs in an experiment"),
        ({"optimizer": hpo.Optimizer}, "no method iterate"),
        ({"sise": 10}, "Did you mean 'size'"),
        ({"size": 5}, "size must be from 6"),
        ({"size": 10**9}, "size must be from 6 to 100000"),
        ({"size": 10**5, "bounds": BOX * 1000}, "set a smaller size"),
        ({"beta": float("nan")}, "beta must be finite"),
        ({"optimizer": "bas", "beetles": 0}, "beetles must be from 1"),
        ({"budget": 0}, "budget must be a whole number"),
        ({"budget": 10.5}, "budget must be a whole number"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"target": float("nan")}, "target"),
        ({"keep": "al"}, "Did you mean 'all'"),
        ({"bounds": None}, "give bounds="),
        ({"bounds": (-5, 5)}, "pair for each coordinate"),
        ({"bounds": [(0, 1), (2, 1)]}, r"bounds\[1\] must be finite, low before high"),
        ({"bounds": [(0, np.inf)]}, r"bounds\[0\] must be finite"),
        ({"f": lambda x: (x**2).sum()}, "one value per row"),
    ],
)
def test_bad_input_is_refused(change, message):
    arguments = {"f": sphere, "optimizer": "ihba", "budget": 50, "bounds": BOX} | change
    with pytest.raises(hpo.InputError, match=message):
        hpo.minimize(**arguments)


def test_plug_ins_by_file_import_path_and_entry_point(tmp_path, monkeypatch):
    (tmp_path / "walker_plugin.py").write_text(
        "from dataclasses import dataclass\nimport hpo\n"
        "@dataclass(frozen=True)\nclass Walker(hpo.Optimizer):\n    step: float = 0.1\n"
        "    def iterate(self, pop, rng):\n        yield pop.x + self.step\n"
    )
    found = find("walker_plugin.py:Walker", tmp_path)
    assert (found.name, found.source.file) == ("Walker", tmp_path / "walker_plugin.py")
    assert configure(found, {"step": 1}).step == 1.0

    info = tmp_path / "walker-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: walker\nVersion: 1.0\n")
    points = "[hpo.optimizers]\nwalk = walker_plugin:Walker\npso = walker_plugin:Walker\n"
    (info / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    assert find("walker_plugin:Walker").name == "Walker"
    assert find("walk").name == "walk"
    assert available()["pso"].attribute == "PSO"
    assert find("hpo.optimizers.pso:PSO")[::2] == ("pso", None)


def test_listing_optimizers_and_benchmarks_imports_no_compiler():
    code = "import sys, hpo.benchmarks, hpo.search.names; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_minimize_imports_neither_optuna_nor_pandas():
    code = (
        "import sys, hpo; hpo.minimize(lambda x: x[:, 0], 'dbo', bounds=[(0, 1)], budget=9);"
        "sys.exit(bool({'optuna', 'pandas', 'ray'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
