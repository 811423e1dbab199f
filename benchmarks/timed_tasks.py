"""Tuning tasks whose trials take simulated time: the tuning tables and YAHPO Gym's surrogates.

The surrogates are by Florian Pfisterer, Lennart Schneider and others (AutoML 2022; GitHub
slds-lmu/yahpo_data, Apache-2.0): `lcbench` and `rbv2_xgboost` of v1.0.2, and `iaml_super` of the
branch `iaml_ex`. They need onnxruntime, and a folder with a subfolder for each.
"""

import json
from functools import cached_property
from pathlib import Path

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from hpo.benchmarks.suite import expand
from hpo.history import active
from hpo.search.cube import Cube

TABLES = {table.name: table for table in expand("tables")}
# This split was fixed before the first measurement.
TUNED_ON = [
    *list(TABLES)[::2],
    *("lcbench/3945", "lcbench/126026", "lcbench/167168", "lcbench/189862"),
    *("rbv2_xgboost/16", "rbv2_xgboost/1501", "iaml_super/40981"),
]
HELD_OUT = [
    *list(TABLES)[1::2],
    *("lcbench/7593", "lcbench/167152", "lcbench/168330", "lcbench/189906"),
    *("rbv2_xgboost/12", "rbv2_xgboost/40499", "iaml_super/1489", "iaml_super/1067"),
]

XGBOOST = [
    *("nrounds", "eta", "gamma", "lambda", "alpha", "subsample", "max_depth", "min_child_weight"),
    *("colsample_bytree", "colsample_bylevel", "rate_drop", "skip_drop"),
]
# The inputs of each surrogate, in its order: the choices, then the numbers.
CHOICES = {
    "lcbench": ["OpenML_task_id"],
    "rbv2_xgboost": ["task_id", "booster", "num.impute.selected.cpo"],
    "iaml_super": [
        *("task_id", "learner", "ranger.replace", "ranger.respect.unordered.factors"),
        *("ranger.splitrule", "xgboost.booster"),
    ],
}
NUMBERS = {
    "lcbench": [
        *("epoch", "batch_size", "learning_rate", "momentum", "weight_decay", "num_layers"),
        *("max_units", "max_dropout"),
    ],
    "rbv2_xgboost": [*XGBOOST, "trainsize", "repl"],
    "iaml_super": [
        *("ranger.num.trees", "ranger.sample.fraction", "ranger.mtry.ratio"),
        *("ranger.min.node.size", "ranger.num.random.splits"),
        *("rpart.cp", "rpart.maxdepth", "rpart.minbucket", "rpart.minsplit"),
        *("glmnet.alpha", "glmnet.s"),
        *(f"xgboost.{name}" for name in XGBOOST),
        "trainsize",
    ],
}
FULL_FIDELITY = {"epoch": 52, "trainsize": 1.0, "repl": 10}


class Task:
    """A `space` with its `conditions`, and a loss and a duration for each configuration."""

    def evaluate(self, params, rng):
        """The loss and the seconds of a trial. `rng` is for tasks without times of their own."""
        raise NotImplementedError

    @cached_property
    def sample(self):
        """The losses and the seconds of 2,000 random configurations."""
        rng = np.random.default_rng(0)
        drawn = Cube(self.space).decode(rng.uniform(-1, 1, (2000, len(self.space))))
        return np.array([self.evaluate(active(one, self.conditions), rng) for one in drawn]).T

    def suggest(self, trial):
        """Have an Optuna trial choose the active parameters, as a user's objective would."""
        for name, range_ in self.space.items():
            if name not in active(trial.params | {name: None}, self.conditions):
                continue
            if isinstance(range_, CategoricalDistribution):
                trial.suggest_categorical(name, range_.choices)
            elif isinstance(range_, IntDistribution):
                trial.suggest_int(name, range_.low, range_.high, log=range_.log)
            else:
                trial.suggest_float(name, range_.low, range_.high, log=range_.log)


class Table(Task):
    """A tuning table, with the mean training time that it records for each configuration."""

    def __init__(self, name):
        import hpo_benchmarks

        self.table, self.conditions = TABLES[name], {}
        self.space = self.table.space
        source = {"hpolib": hpo_benchmarks.HPOLib, "hpobench": hpo_benchmarks.HPOBench}
        rows = source[self.table.suite](self.table.dataset)._dataset
        times = np.array([rows[key]["train_time"] for key in sorted(rows)]).mean(axis=1)
        self.seconds = times.reshape(self.table.values.shape)

    def evaluate(self, params, rng):
        cell = tuple(int(d.to_internal_repr(params[name])) for name, d in self.space.items())
        return self.table.info.goal.as_loss(self.table.values[cell]), self.seconds[cell]


class Surrogate(Task):
    """A YAHPO task at full fidelity. Times are lcbench's own, and else log-normal with σ = 1."""

    def __init__(self, name, folder):
        import onnxruntime

        self.scenario, task = name.split("/")
        folder = Path(folder) / self.scenario
        self.fixed = FULL_FIDELITY | {CHOICES[self.scenario][0]: task}
        self.codes = json.loads((folder / "encoding.json").read_text())
        described = json.loads((folder / "config_space.json").read_text())
        self.space = {
            entry["name"]: _distribution(entry)
            for entry in described["hyperparameters"]
            if entry["name"] not in self.fixed
        }
        needs = {name: {} for name in self.space}
        for condition in described["conditions"]:
            for part in condition.get("conditions", [condition]):
                needs[part["child"]][part["parent"]] = part.get("values") or [part["value"]]
        self.conditions = {name: parents for name, parents in needs.items() if parents}
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.model = onnxruntime.InferenceSession(folder / "model.onnx", options)

    def evaluate(self, params, rng):
        given = self.fixed | params
        choices = [self.codes[name][given.get(name, "#na#")] for name in CHOICES[self.scenario]]
        numbers = [given.get(name, 0) for name in NUMBERS[self.scenario]]
        feed = {"x_cat": np.array([choices], np.int32), "x_cont": np.array([numbers], np.float32)}
        outputs = self.model.run(None, feed)[0][0].tolist()
        if self.scenario == "lcbench":
            return -outputs[1], outputs[0]
        is_error_rate = self.scenario == "iaml_super"
        return outputs[0] if is_error_rate else -outputs[0], 60 * rng.lognormal()


def _distribution(entry):
    if entry["type"] == "categorical":
        return CategoricalDistribution(entry["choices"])
    kind = IntDistribution if entry["type"] == "uniform_int" else FloatDistribution
    return kind(entry["lower"], entry["upper"], log=entry["log"])


def load(name, surrogates):
    """The task of this name. `surrogates` is the folder of YAHPO's scenarios."""
    return Table(name) if name in TABLES else Surrogate(name, surrogates)
