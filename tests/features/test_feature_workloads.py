import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hpo import Context
from hpo.errors import InputError
from hpo.workloads.charging_module import workload as charging
from hpo.workloads.charging_module.features import CHANNELS, StateFeatures, normalised
from hpo.workloads.data import inputs
from hpo.workloads.pwm_rectifier import workload as rectifier
from hpo.workloads.rotor_bars import workload as motor

RECTIFIER, CHARGING = rectifier.PwmRectifier(), charging.ChargingModule()
MOTOR = motor.RotorBars(loads=(50, 100))
FEW_TREES = {"n_estimators": 20, "learning_rate": 0.3, "min_samples_leaf": 2}


@pytest.fixture(scope="module", autouse=True)
def _small(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HPO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setitem(rectifier.SCALES, "quick", (10, 1))
        patch.setitem(charging.RUNS, "quick", 10)
        patch.setitem(motor.SCALES, "quick", (8, 1000.0, 4))
        yield


def finished(workload, **params):
    data = workload.prepare(workload.load(), map)
    if isinstance(workload, motor.RotorBars):
        params = FEW_TREES | params
    return data, params, workload.finish(data, params, Context(1))


@pytest.mark.parametrize(
    ("workload", "width"),
    [(RECTIFIER, 119), (CHARGING, 90), (MOTOR, 200)],
    ids=["pwm", "cm", "brb"],
)
def test_from_simulator_to_a_model_of_raw_signals(workload, width):
    data, params, final = finished(workload)
    assert data.inputs.shape[1] == len(final.diagnostics["importance"]) == width
    assert final.metrics["test_accuracy"] > 0.85
    assert list(pickle.loads(pickle.dumps(final.model)).predict(final.example)) == [data.classes[0]]

    # A value depends neither on the trials before it nor on what the worker remembers.
    value = workload.evaluate(data, params, Context(1))
    assert workload.evaluate(data, params, Context(2)) != value
    assert workload.evaluate(replace(data, key="afresh"), params, Context(1)) == value

    shuffled = finished(replace(workload, shuffle_labels=True))[2]
    assert shuffled.metrics["validation_accuracy"] < 1 / len(data.classes) + 0.2


@pytest.mark.parametrize(
    "workload",
    [
        replace(RECTIFIER, model="bpnn"),
        replace(CHARGING, model="elm"),
        replace(CHARGING, model="kelm", features="wavelet"),
        replace(MOTOR, selection="shap"),
        replace(MOTOR, selection="permutation"),
        replace(MOTOR, selection="none"),
    ],
    ids=["bpnn", "elm", "kelm-wavelet", "shap", "permutation", "none"],
)
def test_baselines_learn(workload):
    assert finished(workload)[2].metrics["test_accuracy"] > 0.7


def test_the_papers_features_are_sixty_entropies_that_miss_many_states():
    data, _, final = finished(replace(CHARGING, features="paper"))
    assert data.inputs.shape[1] == 60
    assert 0.2 < final.metrics["test_accuracy"] < 0.75


def test_every_searched_initial_weight_reaches_the_network():
    workload = replace(RECTIFIER, model="bpnn-weights")
    data = workload.prepare(None, map)
    fold = workload.split(data, 0).holdout()
    weights = dict(zip(workload.space(), np.random.default_rng(0).uniform(-1, 1, 700), strict=True))
    network = workload.fit(fold, weights, Context()).classifier
    assert sum(layer.size for layer in network.layers_) == len(network.initial_weights) == 700


@pytest.mark.parametrize("shape", [(1, 40), (3, 301)])
@pytest.mark.parametrize("kind", [rectifier.PwmRectifier, charging.ChargingModule, motor.RotorBars])
def test_own_data_of_any_shape_without_a_rate(kind, shape, tmp_path):
    rng, labels = np.random.default_rng(0), np.repeat([1, 3], 12)
    tone = np.sin(0.6 * np.arange(shape[1]) + rng.uniform(0, 6, (24, shape[0], 1)))
    signals = labels[:, None, None] * tone + rng.normal(0, 0.1, tone.shape)
    np.savez(tmp_path / "own.npz", signals=signals, labels=labels)
    final = finished(kind(data=tmp_path / "own.npz"))[2]
    assert final.metrics["test_accuracy"] == 1
    assert list(final.model.predict(signals[[0, -1]])) == ["1", "3"]


def test_normalisation_removes_the_operating_point_whatever_the_channel_order():
    record = charging.simulator.records(0, 6).astype(float)
    currents = np.array([normalised(window)[:4] for window in record])
    # At unity power factor Eq. 1 gives 1; a diode bridge has 3/π.
    assert np.sqrt(np.square(currents[:, :3]).mean((1, 2))) == pytest.approx(np.pi / 3, rel=0.05)
    assert currents[:, 3].mean(1) == pytest.approx(1, rel=0.01)
    backwards = StateFeatures(CHANNELS[::-1])(record[:1, ::-1])
    assert np.array_equal(backwards, StateFeatures(CHANNELS)(record[:1]))


def test_a_simulators_model_matches_named_channels_by_name(tmp_path):
    layout, record = finished(CHARGING)[2].model.layout, charging.simulator.records(5, 1)[0]
    table, file = pd.DataFrame(record.T, columns=CHANNELS), tmp_path / "one.csv"
    table.iloc[:, ::-1].to_csv(file, index=False)
    assert np.array_equal(inputs.read(file, layout, None)[1][0], record)
    table.rename(columns={"uo": "volts"}).to_csv(file, index=False)
    with pytest.raises(InputError, match=r"but the model has iA, iB, .* uo. Rename them"):
        inputs.read(file, layout, None)


def test_cross_validation_reports_its_mean_after_each_fold_but_the_last():
    data, reports = RECTIFIER.prepare(None, map), {}
    value = RECTIFIER.evaluate(data, RECTIFIER.untuned(), Context(report=reports.__setitem__))
    folds = RECTIFIER.validation(RECTIFIER.split(data, 0))
    scores = [RECTIFIER.score(RECTIFIER.fit(f, RECTIFIER.untuned(), Context()), f) for f in folds]
    assert reports == {n: np.mean(scores[:n]) for n in range(1, 5)}
    assert value == np.mean(scores)


def test_adaptive_folds_stop_once_the_mean_is_sure():
    def folds(scores, tolerance):
        workload = motor.RotorBars(tolerance=tolerance)
        return next((n for n in range(1, len(scores)) if workload.enough(scores[:n])), len(scores))

    assert folds([0.1, 0.1, 0.1, 9.0], 0.02) == 3
    # The standard error is 0.058 after three folds, and 0.041 after four.
    assert folds([0.1, 0.3, 0.2, 0.2, 0.7], 0.05) == 4
    assert folds([0.1, 0.3, 0.2, 0.2, 0.7], 0.04) == 5


def test_a_misspelt_parameter_is_named():
    with pytest.raises(InputError, match="Did you mean 'sigma'"):
        finished(CHARGING, sigmaa=1.0)


@pytest.mark.parametrize(
    ("workload", "change"),
    [(RECTIFIER, {"load_ohms": 0}), (MOTOR, {"keep": 0}), (MOTOR, {"loads": (25, 25)})],
)
def test_bad_settings_are_refused(workload, change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(workload, **change)
