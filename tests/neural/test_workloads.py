import gc
import json
import pickle
import weakref
from dataclasses import replace
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import optuna
import pytest
import torch

from hpo import Context, settings
from hpo.errors import InputError
from hpo.experiment.space import parse_space
from hpo.workloads.analog_filter.workload import AnalogFilter
from hpo.workloads.neural.layers import Network
from hpo.workloads.neural.scaling import InputScaling
from hpo.workloads.neural.training import Recipe, TrainingFailed, train
from hpo.workloads.npc_inverter.workload import NpcInverter

FILTER = AnalogFilter(runs=20, epochs=2, final_epochs=2)
INVERTER = NpcInverter(modes=("healthy", "Sa2", "Sb3"), runs=20, width=4, epochs=2, final_epochs=2)
EVERY_MODEL = [
    pytest.param(replace(w, model=model), id=f"{type(w).__name__}-{model}")
    for w in (FILTER, INVERTER)
    for model in get_args(get_type_hints(type(w))["model"])
]


def prepared(workload):
    return workload.prepare(workload.load(), map)


class Linear(Network):
    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(48, 7)

    def stages(self, x):
        yield "output", self.dense(x[..., 0].T)


@pytest.fixture(scope="module")
def fold():
    return FILTER.split(prepared(FILTER), 0).holdout()


@pytest.mark.parametrize("workload", [FILTER, INVERTER])
def test_reports_leave_the_training_as_it_is_and_can_stop_it(workload):
    workload, reports = replace(workload, epochs=8), {}
    data, params = prepared(workload), workload.untuned()
    value = workload.evaluate(data, params, Context(report=reports.__setitem__))
    assert value == workload.evaluate(data, params, Context())
    assert list(reports) == [1, 2, 4]
    assert reports[4] < reports[1]

    def stop(step, value):
        raise optuna.TrialPruned

    with pytest.raises(optuna.TrialPruned):
        workload.evaluate(data, params, Context(report=stop))


def test_atfcnn_learns_the_filter():
    workload = AnalogFilter(final_epochs=4, epochs=1)
    params = workload.untuned() | {"filters_1": 16, "filters_2": 64, "kernel_size": 3}
    final = workload.finish(prepared(workload), params, Context())
    assert final.metrics["test_accuracy"] > 0.95
    layers = ["input", "convolutions", "attention", "output"]
    assert list(final.diagnostics["embeddings"]) == layers
    loss = final.diagnostics["history"]["training loss"]
    assert len(loss) == 4
    assert loss[-1] < loss[0] / 4


def test_dr_se_npcnet_learns_the_inverter_under_noise_and_mixed_load():
    modes = "healthy", "Sa1", "Sa2", "Sb3", "Sc1+Sc4"
    workload = NpcInverter(modes=modes, runs=40, snr=20, condition="load", final_epochs=10)
    params = {"learning_rate": 0.01, "batch_size": 16}
    final = workload.finish(prepared(workload), params, Context())
    assert final.metrics["test_accuracy"] > 0.9
    assert "test_accuracy_resistance_40" in final.metrics
    assert len(final.diagnostics["history"]["validation accuracy"]) > 5


@pytest.mark.parametrize("workload", EVERY_MODEL)
@pytest.mark.parametrize(("channels", "length"), [(1, 8), (5, 37)])
def test_every_model_fits_own_data_and_survives_pickling(workload, channels, length, tmp_path):
    rng = np.random.default_rng(0)
    labels = np.repeat(["low", "middle", "high"], 10)
    signals = rng.normal(size=(30, channels, length)) + np.repeat([0, 3, 6], 10)[:, None, None]
    signals[:, 1:2] = 7  # a dead sensor
    np.savez(tmp_path / "own.npz", signals=signals, labels=labels)
    given = {"data": tmp_path / "own.npz", "model": workload.model, "epochs": 1, "final_epochs": 2}
    own = type(workload)(**given)
    data, params = prepared(own), own.untuned()
    assert set(parse_space(own.space())[0]) <= set(params)
    assert 0 <= own.evaluate(data, params, Context()) < 1.5
    final = own.finish(data, params, Context())
    json.dumps(final.diagnostics, allow_nan=False)
    probabilities = pickle.loads(pickle.dumps(final.model)).predict_proba(signals)
    np.testing.assert_array_equal(probabilities, final.model.predict_proba(signals))
    np.testing.assert_allclose(probabilities.sum(1), np.ones(30))


@pytest.mark.parametrize("workload", [FILTER, INVERTER], ids=["filter", "inverter"])
def test_a_trial_depends_on_nothing_that_ran_before_and_leaves_nothing(workload):
    data, params = prepared(workload), workload.untuned()
    first = workload.evaluate(data, params, Context(1))
    assert workload.evaluate(data, params, Context(2)) != first
    workload.finish(data, params | {"learning_rate": 0.05}, Context(1))
    threads = torch.get_num_threads()
    try:
        torch.manual_seed(123)
        torch.set_num_threads(2)
        torch.set_default_dtype(torch.float64)
        state = torch.get_rng_state()
        with torch.no_grad():
            assert workload.evaluate(data, params, Context(1)) == first
        assert torch.equal(state, torch.get_rng_state())
        assert (torch.get_num_threads(), torch.get_default_dtype()) == (2, torch.float64)
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a PyTorch without a card")
def test_a_gpu_share_without_cuda_trains_on_the_cpu():
    data, params = prepared(FILTER), FILTER.untuned()
    values = {FILTER.evaluate(data, params, Context(0, device)) for device in ("cpu", "cuda")}
    assert len(values) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("workload", EVERY_MODEL)
def test_cuda_training_repeats_and_its_model_rests_on_the_cpu(workload):
    data, given = prepared(workload), (workload.untuned(), Context(0, "cuda"))
    assert workload.evaluate(data, *given) == workload.evaluate(data, *given)
    assert b"cuda:" not in pickle.dumps(workload.finish(data, *given).model)


def test_early_stopping_keeps_the_best_epoch(fold):
    noise = replace(fold, labels=np.random.default_rng(0).permutation(fold.labels))
    model = train(Linear, noise, Recipe(0.5, 16, 50, patience=3), Context())
    losses = model.history_["validation loss"]
    assert len(losses) == np.argmin(losses) + 4 < 50
    right = model.predict_proba(noise.x_val)[np.arange(len(noise.y_val)), noise.y_val]
    assert -np.log(right).mean() == pytest.approx(min(losses), rel=1e-4)


def test_divergence_fails_the_trial_alone():
    data, params = prepared(FILTER), FILTER.untuned()
    before = FILTER.evaluate(data, params, Context())
    with pytest.raises(TrainingFailed, match=r"diverged in epoch 1 at a learning rate of 1e\+20"):
        FILTER.evaluate(data, params | {"learning_rate": 1e20}, Context())
    assert FILTER.evaluate(data, params, Context()) == before


def test_running_out_of_memory_fails_the_trial_and_frees_its_network(fold):
    alive = weakref.WeakSet()

    class Greedy(Linear):
        def stages(self, x):
            alive.add(self)
            yield "output", torch.empty(2**58)

    with pytest.raises(TrainingFailed, match="out of memory on cpu") as caught:
        train(Greedy, fold, Recipe(0.01, 16, 1), Context())
    gc.collect()
    assert caught.value.__context__ is None
    assert not alive


def test_whitening_evens_out_the_directions_that_carry_signal():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(500, 3)) * [3, 1, 0.3] @ rng.normal(size=(3, 20)))[:, None]
    out = InputScaling.of(x, "whitened")(x).flatten(1)
    sizes = torch.linalg.svdvals(out)
    assert sizes[2] / sizes[0] > 0.9
    assert out.square().mean().item() == pytest.approx(1, abs=1e-3)


def test_the_filter_fitness_is_equation_27(fold):
    class Guess:
        def predict_proba(self, x):
            return np.full((len(x), 7), 1 / 7)

    assert FILTER.score(Guess(), fold) == pytest.approx(np.sqrt((6 / 7) ** 2 + 6 / 49))


def test_modes_may_be_typed_in_any_case_and_order():
    workload = settings.build(NpcInverter, {"modes": ["Healthy", "sb1 + SA2"]})
    assert workload.classes() == ("healthy", "Sa2+Sb1")
    assert len(NpcInverter(modes="all").classes()) == 73


@pytest.mark.parametrize(
    ("cls", "given", "message"),
    [
        (NpcInverter, {"modes": ["healthy", "Sa5"]}, "modes: unknown mode 'Sa5'"),
        (NpcInverter, {"modes": ["Sa1", "sa1"]}, "each once"),
        (NpcInverter, {"modes": "al"}, "Did you mean 'all'"),
        (NpcInverter, {"model": "resnet"}, "Did you mean 'rescnn'"),
        (NpcInverter, {"snr": float("nan")}, "snr must be"),
        (NpcInverter, {"snr": 10, "data": Path()}, "snr is a setting of the simulator"),
        (AnalogFilter, {"runs": 10**9}, "runs must be a whole number from 3 to 20,000"),
        (NpcInverter, {"runs": 5000, "scale": "paper"}, "the limit is 2 GB"),
        (AnalogFilter, {"epochs": 0}, "epochs must be"),
    ],
)
def test_bad_settings_are_refused(cls, given, message):
    with pytest.raises(InputError, match=message):
        settings.build(cls, given)


@pytest.mark.parametrize("bad", [{"filters_1": 20.5}, {"dropout": 1}, {"learning_rate": "fast"}])
def test_impossible_parameters_are_named(bad):
    with pytest.raises(InputError, match=f"{next(iter(bad))} must be"):
        FILTER.evaluate(prepared(FILTER), FILTER.untuned() | bad, Context())
