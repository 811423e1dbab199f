"""Using a stored model on the user's files."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from hpo.errors import HpoError, InputError, at
from hpo.models.save import FORMAT, HELD_OUT
from hpo.usercode.loading import installed

BATCH_VALUES = 2**22  # so that memory does not grow with the amount of data


def held_out(folder: Path) -> list[str]:
    if not (folder / HELD_OUT).exists():
        raise InputError("this model names no held-out data: it was not tuned on `data:` of yours")
    return list(json.loads((folder / HELD_OUT).read_bytes()))


def predict(folder: Path, data: Path, only: Sequence[str] | None) -> tuple[pd.DataFrame, list[str]]:
    """Predictions, a row per recording or table row, and notes. `only` selects rows by name."""
    about = Model.load(str(folder))
    facts = about.metadata or {}
    if facts.get("hpo_format", FORMAT) > FORMAT:
        raise InputError("this model was saved by a newer swarm-hpo. Upgrade to use it")
    layout = _layout(about) | facts.get("layout", {})
    names, inputs, labels, notes = installed("hpo.readers")["files"].load()(data, layout, only)
    try:
        model = mlflow.pyfunc.load_model(str(folder))
    except ImportError as error:
        raise HpoError(f"{error}. Install the model's requirements.txt, in {folder}") from None
    with at(data):
        answers = [_answers(model, batch) for batch in _batches(inputs, layout)]
    table = pd.concat(answers, ignore_index=True)
    table.insert(0, "name", names)
    if any(labels) and "class" in table:
        table["label"] = [label or "" for label in labels]
        right = (table["class"].astype(str) == table["label"])[table["label"] != ""]
        notes.append(f"Accuracy: {right.mean():.2%} ({right.sum():,} of {len(right):,}).")
        if only is not None:
            notes[-1] += f" Recorded test accuracy: {facts['metrics']['test_accuracy']:.2%}."
        elif (folder / HELD_OUT).exists() and set(held_out(folder)) < set(names):
            notes[-1] += " If the model was tuned on this data, only --held-out is a test."
    return table, notes


def _layout(about: Model) -> dict[str, Any]:
    """What the signature says about the files to read."""
    if not about.signature or not about.signature.inputs:
        raise InputError("this model has no signature. Give `hpo.Final` an `example`")
    schema = about.signature.inputs
    if not schema.is_tensor_spec() and schema.has_input_names():
        return {"columns": {spec.name: getattr(spec.type, "name", "any") for spec in schema.inputs}}
    shape: Sequence[int] = (
        schema.inputs[0].shape if schema.is_tensor_spec() else (-1, len(schema.inputs))
    )
    kind = {"dtype": schema.numpy_types()[0]}
    if len(shape) == 2:
        return kind | {"width": shape[1]}
    if len(shape) == 3:
        return kind | {"count": shape[1], "length": shape[2]}
    raise InputError(f"files cannot be read for a model that takes the shape {shape}")


def _batches(inputs: Any, layout: dict[str, Any]) -> Iterator[Any]:
    if not isinstance(inputs, list):
        step = max(1, BATCH_VALUES // inputs.shape[1])
        inputs = inputs.astype(layout["dtype"]) if "dtype" in layout else inputs
        yield from (inputs[start : start + step] for start in range(0, len(inputs), step))
        return
    ends = np.cumsum([recording.size for recording in inputs]) // BATCH_VALUES
    for rows in np.split(np.arange(len(inputs)), np.flatnonzero(np.diff(ends)) + 1):
        if len({inputs[row].shape for row in rows}) == 1:
            yield np.array([inputs[row] for row in rows], layout["dtype"])
        else:
            yield np.fromiter((inputs[row] for row in rows), object)


def _answers(model: Any, batch: Any) -> pd.DataFrame:
    try:
        answers = model.predict(batch)
    except MlflowException as error:
        raise InputError(str(error).rpartition("Error: ")[2]) from None
    except ValueError as error:  # also the model's own InputError, which is not our class
        raise InputError(str(error).strip()) from None
    return answers if isinstance(answers, pd.DataFrame) else pd.DataFrame({"class": list(answers)})
