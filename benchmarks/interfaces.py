"""Seconds for every command and public function, on a small and a large input. About 6 minutes.

"Cold" starts from empty caches of compiled code and of features. The other columns use yours, which
are filled first. Give words to choose rows; later rows need the results of runs.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

OBJECTIVE = """
problems: [{objective: train.py:loss, space: {a: {low: -3, high: 9}, b: [x, y, z], c: [1, 2]}}]
optimizers: [dbo, random]
"""
CEC = "run --optimizer gwo,de,ecwgeo,ga --problem"
MANY = f"{CEC} cec2020/d15 --budget 9000 --seeds 8 --name c2"
FEW = "run own.yaml --budget 9 --name o1"
# By name, the small and the large arguments.
COMMANDS = {
    "--help": ("--help", None),
    "list": ("list", None),
    "check": ("check woa", "check lshade size=100"),
    "run --dry-run": (f"{FEW} --dry-run", f"{CEC} cec2020 --dry-run --budget 900 --seeds 200"),
    "run, CEC2020": (f"{CEC} cec2020/f2/d5 --budget 900 --name c1", MANY),
    "run, tables": (
        "run --problem tables/hpobench/car --budget 30 --name t1",
        "run --problem tables --optimizer pso,de --budget 300 --seeds 5 --name t2",
    ),
    "run, an objective": (FEW, "run own.yaml --budget 600 --name o2"),
    "run, a workload": (
        "run --problem charging-module --budget 6 --name w1",
        "run --problem charging-module --budget 70 --seeds 3 --name w2",
    ),
    "run, with nothing left": (FEW, MANY),
    "status": ("status o1", "status c2"),
    "report": ("report o1", "report c2"),
    "sync, to a new store": ("sync o1", "sync c2"),
    "sync, with nothing left": ("sync o1", "sync c2"),
    "predict": ("predict w1 few.npz", "predict w1 many.npz"),
    "ui, until its link": ("ui o1 --no-browser --port {port}", None),
}
CACHED = ("check", "run, CEC2020", "run, tables", "run, a workload", "predict")


def functions():
    """By name, a function from a size to a call, and the two sizes."""
    import optuna

    import hpo
    from hpo import samplers
    from hpo.benchmarks import cec2020
    from hpo.workloads import estimators, signals

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng = np.random.default_rng(5)

    def search(name, budget):
        bounds = [(-3, 7)] * (3 if budget < 1000 else 40)
        return lambda: hpo.minimize(lambda x: abs(x).sum(1), name, bounds=bounds, budget=budget)

    def study(sampler, n):
        def loss(trial):
            return abs(trial.suggest_float("x", -3, 7)) + trial.suggest_int("n", 1, 99, log=True)

        return lambda: optuna.create_study(sampler=sampler(n_trials=n, seed=0)).optimize(loss, n)

    def signal(function, n):
        return partial(function, np.sin(np.arange(n) / 9) + rng.standard_normal(n))

    def fit(estimator, n):
        y = np.arange(n) % 4
        return partial(estimator.fit, rng.standard_normal((n, 30)) + y[:, None] / 4, y)

    yield "minimize, qpso", partial(search, "qpso"), (700, 700_000)
    yield "minimize, auto", partial(search, "auto"), (40, 1000)
    yield "cec2020", lambda n: partial(cec2020(9, 20), rng.random((n, 20))), (1, 200_000)
    yield "DBOSampler", partial(study, samplers.DBOSampler), (60, 6000)
    yield "AutoSampler", partial(study, samplers.AutoSampler), (60, 600)
    for name in signals.__all__:
        function = getattr(signals, name)
        function = partial(function, imfs=5) if name == "decompose" else function
        yield name, partial(signal, function), (300, 30_000)
    for name in estimators.__all__:
        kind = getattr(estimators, name)
        yield name, partial(fit, kind(8) if "Selector" in name else kind()), (120, 3000)


def time_functions():
    """Runs in a process of its own, so that the first call of each loads or compiles its code."""
    times = {}
    for name, make, (small, large) in functions():
        times[name] = []
        for call in map(make, (small, small, large)):
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    print(json.dumps(times))


def command(words, cold):
    empty = tempfile.mkdtemp(dir=Path.cwd())
    caches = {"NUMBA_CACHE_DIR": f"{empty}/code", "HPO_CACHE": f"{empty}/data"}
    environment = os.environ | (caches if cold else {})
    start = time.perf_counter()
    with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, text=True) as process:
        serves = "ui" in words
        output = process.stdout.readline() if serves else process.stdout.read()
        seconds = time.perf_counter() - start
        if serves:
            process.terminate()
    assert output
    assert serves or not process.returncode
    return seconds, output


def hpo(arguments, cold=False):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        arguments = arguments.format(port=probe.getsockname()[1])
    words = [sys.executable, "-P", "-m", "hpo", *shlex.split(arguments)]
    return f"{command(words, cold)[0]:.2f}"


def main(chosen):
    Path("train.py").write_text("def loss(p): return abs(p['a']) * p['c'] + (p['b'] < 'y')")
    Path("own.yaml").write_text(OBJECTIVE)
    print("| Command | Small, cold | Small | Large |\n|---|---|---|---|")
    for name, (small, large) in COMMANDS.items():
        if chosen and not any(word in name for word in chosen):
            continue
        if name == "predict":
            from hpo.workloads.charging_module.simulator import records

            np.savez("few.npz", signals=records(3, 3))
            np.savez("many.npz", signals=np.tile(records(3, 30), (50, 1, 1)))
        if name == "sync, to a new store":
            for file in Path("results").glob("mlflow.db*"):
                file.unlink()
        cold = ""
        if name in CACHED and small.startswith("run"):
            cold = hpo(f"{small} --out cold", cold=True)
            hpo(f"{small} --out filling --tracking-uri none")
        elif name in CACHED:
            cold = hpo(small, cold=True)
        warm = [hpo(words) if words else "" for words in (small, large)]
        print(f"| `hpo {name}` | {cold} | {' | '.join(warm)} |", flush=True)
    if not chosen or "functions" in chosen:
        own = [sys.executable, __file__, "--functions"]
        cold, _, warm = (json.loads(command(own, empty)[1]) for empty in (True, False, False))
        print("\n| Function | First call, cold | First call | Small | Large |\n" + "|---" * 5 + "|")
        for name, times in warm.items():
            print(f"| `{name}` | {' | '.join(f'{t:.2g}' for t in (cold[name][0], *times))} |")


if __name__ == "__main__":
    if sys.argv[1:] == ["--functions"]:
        time_functions()
    else:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            main(sys.argv[1:])
