"""A workload with all that a results folder can hold: failures, reports, repeats and a model."""

import os
import time
from dataclasses import dataclass

import numpy as np
from model import Scaled

import hpo


@dataclass(frozen=True)
class Line(hpo.Workload):
    def space(self):
        return {"slope": {"low": 0, "high": 4, "type": "int"}, "kind": [None, "b"]}

    def evaluate(self, data, params, context):
        time.sleep((params["slope"] == 3) * float(os.environ.get("LINE_SECONDS", 0)))
        error = abs(params["slope"] - 2) + (params["kind"] is None) / 2
        context.report(1, error + 1)
        return error if params["slope"] < 4 else np.nan

    def finish(self, data, params, context):
        return hpo.Final(Scaled(params["slope"]), {"test_accuracy": 0.5}, np.ones((1, 2)))
