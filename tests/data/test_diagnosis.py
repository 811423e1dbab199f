import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import hpo
from hpo.errors import InputError
from hpo.usercode.loading import Source
from hpo.workloads import cache
from hpo.workloads.data.dataset import Dataset
from hpo.workloads.data.splits import Split, take

PARAMS = {"C": 100.0}


def prepared(workload, map=map):
    return workload.prepare(workload.load(), map)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(3, 12), min_size=2, max_size=5), st.booleans(), st.integers(0, 99))
def test_splits_keep_runs_whole_and_every_class_on_every_side(counts, shared, seed):
    cells = [(c, n if shared else 20 * c + n) for c, k in enumerate(counts) for n in range(k)]
    rng = np.random.default_rng(seed)
    y, runs = rng.permutation(np.repeat(cells, rng.integers(1, 4, len(cells)), axis=0)).T
    test = take(y, runs, 0.2, rng, keep=2)
    data = Dataset(y, y, runs, tuple(map(str, range(len(counts)))), "", None, None)
    split = Split(data, y, np.flatnonzero(~test), seed)
    assert set(y[test]) == set(y)
    assert sorted(np.concatenate([f.validation for f in split.folds(4)])) == list(split.rows)
    assert set(split.holdout().y_val) == set(y)
    for fold in (split.holdout(), *split.folds(4)):
        sides = [set(runs[rows]) for rows in (fold.train, fold.validation, test)]
        assert sum(map(len, sides)) == len(set(runs))
        assert set(fold.y) == set(y)


def test_a_split_depends_on_the_seed_alone(toy):
    data = prepared(toy())
    first, again, other = (
        w.split(data, s).holdout() for w, s in [(toy(), 0), (toy(noise=1), 0), (toy(), 1)]
    )
    assert (len(first.train), len(first.validation)) == (180, 60)
    assert np.array_equal(first.train, again.train)
    assert not np.array_equal(first.train, other.train)


def test_smaller_training_sets_are_nested_and_keep_the_validation_data(toy):
    data = prepared(toy())
    small, half = (toy(train_fraction=f).split(data, 0).holdout() for f in (0.2, 0.6))
    assert np.bincount(small.y).tolist() == [9] * 4
    assert set(small.train) < set(half.train)
    assert np.array_equal(small.validation, half.validation)


def test_trials_and_the_final_fit_do_not_see_the_test_data(toy):
    data, context = prepared(toy(noise=2)), hpo.Context(3)
    inputs = np.zeros_like(data.inputs)
    rows = toy().split(data, 3).rows
    inputs[rows] = data.inputs[rows]
    blanked = replace(data, inputs=inputs, key="blanked")
    assert toy().evaluate(blanked, PARAMS, context) == toy().evaluate(data, PARAMS, context) > 0
    a, b = (toy().finish(d, PARAMS, context) for d in (data, blanked))
    np.testing.assert_array_equal(a.model.classifier.coef_, b.model.classifier.coef_)
    assert a.metrics["test_accuracy"] > b.metrics["test_accuracy"]


def test_shuffled_labels_fall_to_chance_even_for_a_model_that_memorises(toy):
    class Memorising(toy):
        def fit(self, fold, params, context):
            return KNeighborsClassifier(1).fit(fold.x, fold.y)

    data = prepared(toy())

    def accuracy(workload):
        finals = [workload.finish(data, {}, hpo.Context(seed)) for seed in range(10)]
        return np.mean([final.metrics["test_accuracy"] for final in finals])

    assert accuracy(Memorising()) > 0.85
    assert accuracy(Memorising(shuffle_labels=True)) == pytest.approx(0.25, abs=0.1)


def test_the_final_fit_reports_what_the_classifier_offers(toy):
    @dataclass
    class Talkative:
        rows: int
        final: bool
        history_ = {"loss": np.float32([2, 1])}  # noqa: RUF012
        feature_importances_ = np.array([0.75, 0.25])

        def predict_proba(self, x):
            return np.eye(4)[x[:, 0].round().astype(int) - 1]

        def embeddings(self, x):
            return {"wide": np.tile(x[:, :, None], 50)}

    class Refitting(toy):
        refit = True

        def fit(self, fold, params, context):
            return Talkative(len(fold.x), fold.final)

    final = Refitting().finish(prepared(toy()), {}, hpo.Context())
    assert final.model.classifier == Talkative(240, True)
    assert final.metrics == dict.fromkeys(
        ["test_accuracy", "validation_accuracy", "test_accuracy_faulty", "test_accuracy_sound"], 1
    )
    diagnostics = json.loads(json.dumps(final.diagnostics))
    assert np.argmax(diagnostics["probabilities"], 1).tolist() == diagnostics["truth"]
    assert np.shape(diagnostics["embeddings"]["wide"]) == (60, 16)
    assert diagnostics["history"] == {"loss": [2, 1]}
    assert diagnostics["importance"] == {"feature 1": 0.75, "feature 2": 0.25}
    assert final.model.predict(final.example).tolist() == ["a"]


def test_memos_last_for_one_seed_and_one_set_of_settings(toy):
    data = prepared(toy())
    cases = [(toy(), 0), (toy(), 1), (toy(noise=1), 0), (toy(), 0)]
    kept = [w.split(data, s).holdout().memo("k", lambda n=n: n) for n, (w, s) in enumerate(cases)]
    assert kept == [0, 1, 2, 0]


def test_the_cache_notices_settings_code_and_damage(toy_file, tmp_path):
    for file in toy_file.parent.glob("*.py"):
        text = file.read_text().replace("toy_", "copy_")
        (tmp_path / file.name.replace("toy", "copy_toy").replace("_toy_", "_")).write_text(text)

    def computes(**settings):
        calls = []
        workload = Source.parse(f"{tmp_path}/copy_toy.py:Toy").load()(**settings)
        prepared(workload, lambda *work: calls.append(work) or map(*work))
        return bool(calls)

    assert [computes(), computes(), computes(train_fraction=0.5)] == [True, False, False]
    assert computes(noise=1)
    for entry in cache.folder().iterdir():
        entry.write_bytes(entry.read_bytes()[:-50])
    assert [computes(), computes()] == [True, False]
    (tmp_path / "copy_levels.py").write_text("def deviation(x):\n    return x.max(-1)\n")
    assert computes()


def test_concurrent_writers_and_the_size_limit(monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 2_000_000)

    def fetch(n):
        return cache.cached(cache.digest(n % 4), lambda: {"x": np.full(100_000, n % 4)})["x"]

    with ThreadPoolExecutor(4) as pool:
        assert all((x == n % 4).all() for n, x in enumerate(pool.map(fetch, range(40))))
    cache.cached(cache.digest("last"), lambda: {"x": np.zeros(100_000)})
    assert len(list(cache.folder().iterdir())) == 2


def test_the_cache_follows_the_users_choice_of_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("HPO_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.folder() == tmp_path / "swarm-hpo"


def test_the_description_says_what_is_simulated(toy):
    first, second = toy().describe(prepared(toy()))
    assert first.startswith("Simulated")
    assert "180 train, 60 validation, 60 test" in second


@pytest.mark.parametrize(
    "settings", [{"window": 10}, {"test_share": 0.9}, {"train_fraction": 0}, {"data": 1, "rate": 0}]
)
def test_senseless_settings_are_refused(settings, toy):
    with pytest.raises(InputError, match=list(settings)[-1]):
        toy(**settings)
