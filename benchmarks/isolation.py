"""The cost of isolating a trial: milliseconds from one trial's start to the next, on one worker.

python benchmarks/isolation.py
"""

import tempfile
from pathlib import Path

import numpy as np

import hpo
from hpo.store.folder import Store

TRIALS = 200
SETUPS = {
    "A trivial objective": ("", 0),
    "With PyTorch imported": ("import torch", 0),
    "With 10,000 files in the folder": ("", 10_000),
    "With both": ("import torch", 10_000),
}


def milliseconds(imports: str, files: int, isolate: bool) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for n in range(files):
            (folder / f"data/{n % 100}").mkdir(parents=True, exist_ok=True)
            (folder / f"data/{n % 100}/{n}.txt").write_text("x" * 1000)
        (folder / "train.py").write_text(f"{imports}\ndef loss(params): return params['x']")
        problem = {"objective": "train.py:loss", "space": {"x": [0, 1]}, "isolate": isolate}
        (folder / "e.yaml").write_text(f"problems: [{problem}]\noptimizers: random")
        options = {"workers": 1, "tracking_uri": "none", "quiet": True}
        results = hpo.run(folder / "e.yaml", budget=TRIALS, out=folder / "results", **options)
        store = Store(results.folder)
        starts = sorted(trial.started for trial in store.trials(store.studies[0]))
    return 1000 * float(np.mean(np.diff(starts)))


if __name__ == "__main__":
    print("| Set-up | Isolated, ms | With `isolate: false`, ms |\n|---|---|---|")
    for title, setup in SETUPS.items():
        isolated, shared = (milliseconds(*setup, isolate) for isolate in (True, False))
        print(f"| {title} | {isolated:.1f} | {shared:.1f} |", flush=True)
