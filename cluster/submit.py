"""Submits an experiment as a Ray job, and uploads its folder by the rules of `hpo run`.

    python cluster/submit.py experiment.yaml --out /data/results

The arguments after the file go to `hpo run`. RAY_API_SERVER_ADDRESS names the job server. Given
the folder itself, `ray job submit` would also upload keys, hidden files and what links lead to.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpo.errors import HpoError, at
from hpo.experiment.yaml_file import read_mapping
from hpo.usercode import fingerprint
from hpo.usercode.loading import Source
from hpo.workers.selection import Selection, select


def texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text in an experiment, with the key that it stands under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from texts(item, str(name).lower())
    elif isinstance(value, list):
        for item in value:
            yield from texts(item, key)
    elif isinstance(value, str):
        yield key, value


def needed(file: Path) -> Selection:
    """The files for the job. The experiment is not loaded, since its data may be on the head."""
    folder, code, named = file.parent, [file], []
    with at(file):
        experiment = read_mapping(file)
    for key, text in texts(experiment):
        if key in ("files", "data", "space") and not os.path.isabs(text):
            named.append(Path(os.path.normpath(folder / text)))
        for script in re.findall(r"[\w./-]+\.py\b", text):
            if (folder / script).is_file():
                code += fingerprint.code_files(Source.parse(f"{script}:main", folder))
    code, named = ([p for p in paths if p.is_relative_to(folder)] for paths in (code, named))
    return select(code, [folder], [folder, *named])


def main(file: Path, arguments: list[str]) -> int:
    folder = file.resolve().parent
    chosen = needed(file.resolve())
    print(chosen.describe(folder), flush=True)
    with tempfile.TemporaryDirectory() as upload:
        for path in chosen.sent:
            copy = Path(upload, path.relative_to(folder))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        ray = os.path.join(os.path.dirname(sys.executable), "ray")
        job = ["hpo", "run", file.resolve().name, *arguments]
        return subprocess.call([ray, "job", "submit", "--working-dir", upload, "--", *job])


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), sys.argv[2:]) if sys.argv[1:] else __doc__)
    except HpoError as error:
        sys.exit(f"submit: {error}")
