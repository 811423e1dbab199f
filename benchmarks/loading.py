"""Time and memory to read and window recordings and tables, at one and ten times the size.

The peer is the script that one would write instead: pandas or NumPy reads each file, with no
checks, and NumPy cuts the windows. Every measurement runs in a new process.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from hpo.workloads.data.measured import windowed
from hpo.workloads.data.tables import labelled

WINDOW, CLASSES = 256, 4
# Kind, and recordings and samples (or rows) at the two sizes.
CASES = {
    "CSV folder, more files": ("csv", (20, 10_000), (200, 10_000)),
    "CSV folder, longer files": ("csv", (12, 20_000), (12, 200_000)),
    "NPY folder": ("npy", (40, 50_000), (400, 50_000)),
    "NPZ file": ("npz", (2_000, 1024), (20_000, 1024)),
    "CSV table": ("table", (1, 50_000), (1, 500_000)),
}


def write(kind: str, count: int, length: int, folder: Path) -> Path:
    rng = np.random.default_rng(0)
    if kind == "npz":
        signals = rng.standard_normal((count, 3, length), np.float32)
        np.savez(folder / "all.npz", signals=signals, labels=np.arange(count) % CLASSES)
        return folder / "all.npz"
    if kind == "table":
        columns = {f"c{i}": rng.normal(size=length).round(6) for i in range(8)}
        columns["fault"] = np.array(list("abcd"))[np.arange(length) * CLASSES // length]
        pyarrow.csv.write_csv(pa.table(columns), folder / "table.csv")
        return folder / "table.csv"
    for n in range(count):
        (place := folder / f"class{n % CLASSES}").mkdir(exist_ok=True)
        x = rng.normal(size=(3, length)).round(6)
        if kind == "npy":
            np.save(place / f"{n}.npy", x.astype(np.float32))
        else:
            pyarrow.csv.write_csv(pa.table(dict(zip("abc", x, strict=True))), place / f"{n}.csv")
    return folder


def ours(kind: str, path: Path) -> int:
    if kind == "table":
        return len(labelled(path, "fault", None, (), None).inputs)
    return len(windowed(path, WINDOW, None, None, None, (8, WINDOW)).x)


def peer(kind: str, path: Path) -> int:
    if kind == "table":
        table = pd.read_csv(path)
        pd.factorize(table.pop("fault"))
        return len(table.to_numpy())
    if kind == "npz":
        recordings = np.load(path)["signals"]
    elif kind == "npy":
        recordings = [np.load(file) for file in path.glob("*/*")]
    else:
        recordings = [pd.read_csv(file).to_numpy(np.float32).T for file in path.glob("*/*")]
    cut = np.lib.stride_tricks.sliding_window_view
    return len(np.concatenate([cut(x, WINDOW, 1)[:, ::WINDOW].swapaxes(0, 1) for x in recordings]))


def measure(read: Callable[[str, Path], int], kind: str, path: Path, tiny: Path) -> list[float]:
    """Seconds, and MiB by which the process's peak grew. The tiny read pays for the imports."""
    read(kind, tiny)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    examples = read(kind, path)
    seconds = time.perf_counter() - start
    return [seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024, examples]


def in_new_process(*arguments: object) -> list[float]:
    # A shell in between, since a child starts with its parent's peak.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, __file__, *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def main() -> None:
    print(
        "| Data | Files, MiB | Seconds | Ratio | Memory, MiB | Ratio | Peer, seconds | Speed-up |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for title, (kind, *sizes) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3)]
            shapes = (12, WINDOW), *sizes
            tiny, *paths = (write(kind, *s, f) for s, f in zip(shapes, folders, strict=True))
            disk = [sum(p.stat().st_size for p in f.rglob("*")) / 2**20 for f in folders[1:]]
            small, large = (in_new_process("ours", kind, path, tiny) for path in paths)
            other = in_new_process("peer", kind, paths[1], tiny)
        assert other[2] == large[2], "both must give the same number of examples"
        print(
            f"| {title} | {disk[0]:.0f} → {disk[1]:.0f} "
            f"| {small[0]:.3f} → {large[0]:.2f} | {large[0] / small[0]:.1f} "
            f"| {small[1]:.0f} → {large[1]:.0f} | {large[1] / max(small[1], 1):.1f} "
            f"| {other[0]:.2f} | {other[0] / large[0]:.1f}x |"
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        who, kind, *paths = sys.argv[1:]
        print(json.dumps(measure({"ours": ours, "peer": peer}[who], kind, *map(Path, paths))))
    else:
        main()
