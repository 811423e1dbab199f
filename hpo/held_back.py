"""Telling a job that failed for want of a file why that was not sent to its node."""

import re
from collections.abc import Mapping
from pathlib import Path


def explain(error: str, held_back: Mapping[str, str]) -> str:
    """The error, with a note if it names a path that was held back. Those come with reasons."""
    named = [path for path in held_back if _names(error, Path(path))]
    if not named:
        return error
    path = max(named, key=lambda path: (path in error, error.rfind(Path(path).stem)))
    return (
        f"{error}. {path} was not sent to the cluster, as it {held_back[path]}. "
        "If trials need it, list it under `files`"
    )


def _names(error: str, path: Path) -> bool:
    if path.stem not in error:
        return False
    name = re.escape(path.name)
    # A name without a dot must look like a path, since `data` may be a variable.
    forms = [rf"(?<![\w.-]){name}(?![\w-])"] if "." in path.name else [rf"['\"/]{name}['\"]"]
    forms += [rf"(?<![\w.-]){name}/", rf"(?<![\w.-]){name}: No such file"]
    forms += [rf"No module named '([\w.]+\.)?{re.escape(path.name.partition('.')[0])}'"]
    without_frames = re.sub(r'File ".*", line \d+', "", error)
    return bool(re.search("|".join(forms), without_frames))
