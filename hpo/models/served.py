"""How MLflow loads a final model.

Each model has a copy of this file as the `__init__` of a package of its own, with the code that
the model needs inside. The package is named after its content, so a model neither needs nor hides
an installed `hpo`, and models from different versions can share a process.
"""

import builtins
import gzip
import pickle
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

PICKLE = "model.pkl.gz"


class Served:
    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """A class and a confidence per input, if the model gives probabilities."""
        if not hasattr(self.model, "predict_proba"):
            return self.model.predict(model_input)
        probabilities = np.asarray(self.model.predict_proba(model_input), float)
        if hasattr(self.model, "layout"):  # ours: spare it a second pass over the features
            names = self.model.classes_[probabilities.argmax(1)]
        else:
            names = np.asarray(self.model.predict(model_input))
        return pd.DataFrame({"class": names, "confidence": probabilities.max(1)})

    def get_raw_model(self) -> Any:
        return self.model


def _load_pyfunc(path: str) -> Served:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    with gzip.open(Path(path, PICKLE)) as file:
        return Served(_Unpickler(file).load())


def _carried(module: str) -> str:
    """The name to import a module by: that of the model's own copy, if it has one."""
    top = Path(__file__).with_name(module.partition(".")[0])
    if top.name == "hpo" and _same_is_installed():
        return module
    return f"{__name__}.{module}" if top.is_dir() or top.with_suffix(".py").is_file() else module


@cache
def _same_is_installed() -> bool:
    """Whether an identical `hpo` is installed. Its compiled kernels save seconds for each model."""
    root = Path(__file__).parent
    # A package is compared before its modules, whose search imports it.
    for file in sorted(root.glob("hpo/**/*.py"), key=lambda f: (f.parent, f.stem != "__init__")):
        name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        try:
            origin = getattr(find_spec(name), "origin", None)
            if not origin or Path(origin).read_bytes() != file.read_bytes():
                return False
        except (ImportError, OSError, ValueError):
            return False
    return True


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    if level or _carried(name) == name:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(_carried(name), fromlist=fromlist)
    return module if fromlist else sys.modules[_carried(name.partition(".")[0])]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _Finder:
    """An import hook that lets the model's own modules import each other by their usual names."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{__name__}.") else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("cloudpickle.cloudpickle", "subimport"):
            return lambda imported: import_module(_carried(imported))
        return super().find_class(_carried(module), name)
