"""A final model as an MLflow pyfunc folder that works without this project."""

import gzip
import hashlib
import json
import logging
import sys
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature, infer_signature
from mlflow.pyfunc import save_model
from mlflow.types import ColSpec, Schema, TensorSpec
from mlflow.types.schema import AnyType

from hpo import passwords
from hpo.errors import InputError
from hpo.models import served
from hpo.usercode.imports import reach, source_file
from hpo.workload import Final

FORMAT = 1
HELD_OUT = "held_out.json"
EXAMPLE_VALUES = 20_000  # a larger example would be most of the folder, as JSON text

logging.getLogger("mlflow.pyfunc").setLevel(logging.WARNING)  # it narrates every save


def save(final: Final, folder: Path, sources: Sequence[Path] = ()) -> None:
    """Write the model to `folder`. `sources` are the user's files, of which it may need some."""
    model = final.model
    if not hasattr(model, "predict"):
        raise InputError(f"the final model, a {type(model).__name__}, has no `predict` method")
    layout, example = passwords.blank(getattr(model, "layout", {})), final.example
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        (data := Path(scratch, "model")).mkdir()
        with gzip.open(data / served.PICKLE, "wb", compresslevel=1) as file:
            pickler = _Pickler(file)
            pickler.dump(model)
        code, libraries = _code(pickler.modules, sources)
        package = "hpo_model_" + hashlib.sha256(repr(code).encode()).hexdigest()[:16]
        for name, text in code.items():
            (path := Path(scratch, package, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
        save_model(
            str(folder),
            loader_module=package,
            data_path=str(data),
            code_paths=[str(Path(scratch, package))],
            signature=None if example is None else _signature(model, example, layout),
            input_example=example if getattr(example, "size", 0) <= EXAMPLE_VALUES else None,
            pip_requirements=_pinned(libraries, final.requirements),
            metadata={"hpo_format": FORMAT, "layout": layout, "metrics": _numbers(final)},
        )
    if held_out := passwords.blank(list(getattr(model, "held_out", ()))):
        (folder / HELD_OUT).write_text(json.dumps(held_out, indent=0, ensure_ascii=False), "utf-8")


def _numbers(final: Final) -> dict[str, float]:
    return {str(name): float(value) for name, value in final.metrics.items()}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that records which modules the model's objects come from."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
        elif isinstance(thing, type | FunctionType) or hasattr(type(thing), "py_func"):
            self.modules.add(thing.__module__ or "builtins")
        return super().reducer_override(thing)


def _code(modules: Iterable[str], sources: Sequence[Path]) -> tuple[dict[str, bytes], set[str]]:
    """The files to bundle, by their path in the model's package, and the libraries they import."""
    users = {file.resolve() for file in sources}

    def own(top: str) -> bool:
        if top in sys.stdlib_module_names or top == "__main__":
            return False
        return top == "hpo" or not _distributions(top) or source_file(top) in users

    files, libraries = reach(modules, own, source_file)
    code = {"__init__.py": Path(served.__file__).read_bytes()}
    for name, file in files.items():
        ending = "/__init__.py" if file.stem == "__init__" else ".py"
        code[name.replace(".", "/") + ending] = file.read_bytes()
    return code, libraries


def _pinned(libraries: Iterable[str], named: Iterable[str]) -> list[str]:
    found = [name for top in libraries for name in _distributions(top)]
    pins = set()
    for name in {"mlflow", "cloudpickle", "numpy", "pandas", *found, *named}:
        try:
            about = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            raise InputError(f"the model requires {name!r}, which is not installed") from None
        # No index has a local version such as 2.13.0+cpu.
        pins.add(f"{about.name}=={about.version.partition('+')[0]}")
    return sorted(pins, key=str.lower)


def _distributions(top: str) -> list[str]:
    return _installed().get(top, [])


@cache
def _installed() -> dict[str, list[str]]:
    """The distributions by top-level module, except those installed from a folder or repository."""
    found: dict[str, list[str]] = {}
    for about in metadata.distributions():
        # `packages_distributions` takes several times as long, and does not tell origins apart.
        if not {"dir_info", "vcs_info"} & {*json.loads(about.read_text("direct_url.json") or "{}")}:
            lines = (about.read_text("RECORD") or "").splitlines()
            tops = {line.partition("/")[0].partition(".")[0] for line in lines}
            name = about.name
            for top in tops | set((about.read_text("top_level.txt") or "").split()):
                found.setdefault(top, []).append(name)
    return found


def _signature(model: Any, example: Any, layout: dict[str, Any]) -> ModelSignature:
    if isinstance(example, pd.DataFrame):
        # MLflow would refuse 12.5 in a column typed as integer, and 12 in one typed as double.
        whole = example.select_dtypes("integer").columns
        specs = infer_signature(example.astype(dict.fromkeys(whole, float))).inputs.inputs
        inputs = Schema([ColSpec(AnyType(), s.name) if s.name in whole else s for s in specs])
    elif "window" in layout:  # recordings of any length
        inputs = Schema([TensorSpec(np.dtype(float), (-1, example.shape[1], -1))])
    else:
        inputs = infer_signature(example).inputs
    return ModelSignature(inputs, infer_signature(served.Served(model).predict(example)).inputs)
