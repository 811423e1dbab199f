"""Time the report for 3,600 studies: 12 optimizers x 10 functions x 30 seeds.

The studies are made up, in the shape that 15,000 evaluations at D=10 leave behind: about a hundred
improvements and 16 populations each.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hpo.records import Counts, ProblemInfo, Record, Snapshot, Study, Trace
from hpo.results import Results

BUDGET, DIM = 15_000, 10


def made_up(folder: Path, optimizers: list[str], functions: int = 10, seeds: int = 30) -> Results:
    rng = np.random.default_rng(0)
    labels = [f"cec2020/f{n}/d{DIM}" for n in range(1, functions + 1)]
    problems = {
        label: ProblemInfo(label, benchmark=True, optimum=100, floor=1e-8, measure="error")
        for label in labels
    }
    records = []
    for label in labels:
        difficulty = rng.uniform(0.1, 1)
        for n, optimizer in enumerate(optimizers):
            decades = difficulty * (rng.uniform(0, 6) + 12 / (1 + n))
            for seed in range(seeds):
                study = Study("", label, optimizer, seed, BUDGET, {"size": 30})
                records.append(Record(study, _trace(rng, decades + rng.normal(0, 0.7)), True))
    return Results("made-up", problems, records, folder)


def _trace(rng: np.random.Generator, decades: float) -> Trace:
    number = np.unique(np.append(0, BUDGET ** rng.random(130)).astype(int))
    error = 1e4 * 10 ** (-abs(decades) * (number / BUDGET) ** 0.5) * (1 + 50 / (number + 1))
    trials = {"number": number, "state": np.full(len(number), "COMPLETE"), "value": 100 + error}
    trials |= {f"params_x{n}": rng.uniform(-100, 100, len(number)) for n in range(DIM)}
    populations = [
        Snapshot(
            n, spent, rng.uniform(-1, 1, (30, DIM)) / (1 + abs(decades) * spent / 900), error, {}
        )
        for n, spent in enumerate(np.geomspace(30, BUDGET, 16).astype(int).tolist())
    ]
    return Trace(trials, populations, Counts(BUDGET, BUDGET // 30, optimizer_seconds=0.03))


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def write(results: Results, paper: bool) -> None:
    from hpo.analysis import outputs  # here, so that the first timing includes the imports

    outputs.write(results, paper)


def study_plots(results: Results) -> None:
    from hpo.analysis.study_plots import draw

    for record in results.records:
        draw(record, results.problems[record.study.problem])


def main() -> None:
    names = [f"optimizer-{n}" for n in range(12)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results, again = made_up(folder, names), made_up(folder, names)
        seconds = timed(lambda: write(results, paper=False))
        megabytes = (folder / "report.html").stat().st_size / 1e6
        with_paper = timed(lambda: write(again, paper=True))
        per_study = 1000 * timed(lambda: study_plots(results)) / len(results.records)
    print("| 3,600 studies | Measured | Limit |\n|---|---|---|")
    print(f"| Report, summary and trials, with imports | {seconds:.1f} s | 30 s |")
    print(f"| The same, with PDF figures and LaTeX tables | {with_paper:.1f} s | 30 s |")
    print(f"| Size of report.html | {megabytes:.1f} MB | 10 MB |")
    print(f"| One study's plots for MLflow | {per_study:.2f} ms | |")
    sys.exit(max(seconds, with_paper) > 30 or megabytes > 10)


if __name__ == "__main__":
    main()
