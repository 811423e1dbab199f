"""A reader of NPY, NPZ and MAT files, which returns named arrays and never unpickles."""

import io
import math
import warnings
from typing import Any

import numpy as np

from hpo.errors import InputError

from . import files
from .dataset import Array
from .names import fold, some, tidy

ARRAYS = {".npy", ".npz", ".mat"}
SIGNALS = ("signals", "x", "data", "signal", "recordings")
LABELS = ("labels", "y", "label")
GROUPS = ("groups", "group", "runs")
RATE = ("rate", "fs", "sampling_rate", "sample_rate")
CLASSES = ("classes", "class_names")
CHANNELS = ("channels", "channel_names")


def read(content: bytes, suffix: str) -> dict[str, Any]:
    """Read a file's variables by name. A MATLAB struct becomes a dict, and a cell array a list."""
    try:
        if suffix == ".mat":
            return _mat(io.BytesIO(content))
        if content.startswith(b"PK"):
            files.archive(io.BytesIO(content)).close()
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        return {"signals": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in these parsers
        if "pickle" in str(error):
            raise InputError(
                "holds pickled objects, which are never loaded, or is no NumPy file. Save numbers "
                "and strings as plain arrays, and recordings of different lengths as a file each"
            ) from None
        raise InputError(f"is damaged, or is no {suffix[1:].upper()} file ({error})") from None


def _mat(file: io.BytesIO) -> dict[str, Any]:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(file)[0] == 2:
        raise InputError("is in MATLAB's 7.3 format. Save it with save(..., '-v7')")
    files.check_size(4 * sum(math.prod(shape) for _, shape, _ in whosmat(file)))
    with warnings.catch_warnings(action="ignore"):
        loaded = loadmat(file, simplify_cells=True)
    if any(isinstance(value, matlab.MatlabOpaque) for value in loaded.values()):
        raise InputError("holds MATLAB objects. Use cellstr for strings, table2array for tables")
    return {name: _plain(value) for name, value in loaded.items() if not name.startswith("__")}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        entries = [_plain(inner) for inner in value]
        fields = entries[0] if entries and isinstance(entries[0], dict) else {}
        if set(map(fold, fields)) & set(LABELS):  # a struct array, with an entry per recording
            return {name: [entry[name] for entry in entries] for name in fields}
        return entries
    return value


def unwrapped(variables: dict[str, Any]) -> tuple[dict[str, Any], list[str], float | None]:
    """Separate a file's variables from its channel names and its sampling rate.

    If the only variable is a struct, its fields are taken as the variables.
    """
    names, rate = [], None
    while True:
        variables = dict(variables)
        if (value := pop(variables, CHANNELS)) is not None:
            names = texts(value, "channels")
        if (value := pop(variables, RATE)) is not None:
            rates = np.unique(numeric(np.asarray(value)))
            if len(rates) != 1 or not 0 < rates[0] < np.inf:
                raise InputError(f"its rate should be one positive number, not {some(rates)}")
            rate = float(rates[0])
        if len(variables) != 1 or not isinstance(inner := next(iter(variables.values())), dict):
            return variables, names, rate
        variables = inner


def pop(variables: dict[str, Any], spellings: tuple[str, ...]) -> Any:
    """Take out the variable with one of these names, in any letter case."""
    found = [name for name in variables if fold(name) in spellings]
    if len(found) > 1:
        raise InputError(f"has both {' and '.join(found)}. Keep only one, as {spellings[0]!r}")
    return variables.pop(found[0]) if found else None


def numeric(value: Any) -> Array:
    array = np.asarray(value) if not isinstance(value, list) else np.empty(0, object)
    if array.dtype.kind not in "fiub":
        kind = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind, "objects")
        raise InputError(f"holds {kind}, not real numbers")
    return array


def texts(value: Any, what: str) -> list[str]:
    """Convert an array of labels or names to a list of strings. One-hot rows become numbers."""
    array = np.atleast_1d(np.array(value, object if isinstance(value, list) else None).squeeze())
    if array.ndim == 2 and array.dtype.kind in "fiub" and np.all((array != 0).sum(1) == 1):
        array = (array != 0).argmax(1)  # one-hot
    if array.ndim != 1:
        raise InputError(f"{what} should be a list, but has the shape {array.shape}")
    entries = [
        e.decode(errors="replace") if isinstance(e, bytes) else str(e) for e in array.tolist()
    ]
    names = {entry: tidy(entry) for entry in dict.fromkeys(entries)}
    for entry, name in names.items():
        if name in ("", "nan", "[]"):
            raise InputError(f"{what}: entry {entries.index(entry) + 1} is missing")
    return [names[entry] for entry in entries]


def class_names(labels: list[str], classes: list[str]) -> list[str]:
    """Replace numeric labels with class names. Labels count from 0 or, as in MATLAB, from 1."""
    if not all(label.isdigit() for label in labels):
        return labels
    numbers = list(map(int, labels))
    first = int(min(numbers) > 0 and max(numbers) == len(classes))
    if max(numbers) - first >= len(classes):
        raise InputError(f"label {max(numbers)} is not among the classes ({some(classes)})")
    return [classes[number - first] for number in numbers]
