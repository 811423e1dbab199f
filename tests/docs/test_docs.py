"""The examples in the docs. The tutorial runs whole; elsewhere `hpo run` only checks its input."""

import importlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import textwrap
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import hpo
from hpo.cli import main
from hpo.store.folder import load

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# What the examples take the reader to have.
FILES = {
    "train.py": "def loss(params): return params['lr']\ndef objective(trial): return 0",
    "space.yaml": "lr: {low: 0.1, high: 1}",
    "my_space.yaml": "learning_rate: {low: 0.001, high: 0.1}",
    "my_sampler.py": "import optuna\nclass MySampler(optuna.samplers.RandomSampler): ...",
    "experiment.yaml": """
        name: mine
        problems: [{objective: train.py:loss, space: space.yaml}]
        budget: 3
        """,
    "data/train.parquet": "",
    "configs/a.yaml": "",
}
SIGNALS = np.random.default_rng(0).normal(size=(12, 3, 600))
LABELS = np.repeat(["healthy", "short"], 6)
REST = {"problems": [{"objective": "train.py:loss", "space": "space.yaml"}], "budget": 30}


def blocks(page):
    """Each block's language and text. One that starts with a file's name is also saved as it."""
    for _, language, text in re.findall(r"(?ms)^( *)```(\w+)\n(.*?)^\1```", page.read_text()):
        if named := re.match(r"# (\w+\.(py|yaml))\n", text):
            Path(named[1]).write_text(text)
        yield language, textwrap.dedent(text)


def commands(text):
    for line in text.replace("\\\n", "").splitlines():
        for found in re.findall(r"(?:^|&& |-- +|local\.py )hpo ([^&#]*)", line):
            yield shlex.split(found)


@pytest.fixture
def reader(project):
    for name, text in FILES.items():
        project.write(name, text)
    for name in ("examples", "cluster", "benchmarks"):
        (project.path / name).symlink_to(ROOT / name)
    shutil.copy(ROOT / "examples/jaya.py", project.path)
    for n, (signal, label) in enumerate(zip(SIGNALS, LABELS, strict=True)):
        Path("recordings", label).mkdir(parents=True, exist_ok=True)
        np.save(f"recordings/{label}/{n}.npy", signal)
    shutil.make_archive("recordings", "zip", "recordings")
    table = {"fault": LABELS, "machine": list("abc") * 4, "x": SIGNALS[:, 0, 0]}
    pd.DataFrame(table).to_csv("readings.csv", index=False)
    return project


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "page",
    # The experiments on the results page read public data sets, which are not here.
    [p for p in PAGES if "```" in p.read_text() and p.stem not in ("tutorial", "results")],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_examples_of_a_page_work(page, reader, cluster, monkeypatch):
    # The tutorial has MLflow, and the test cluster declares more CPUs than there are.
    monkeypatch.setattr(hpo, "run", partial(hpo.run, tracking_uri="none", workers=1))
    if page.stem == "predict":
        problem = {"workload": "rotor-bars", "data": "recordings", "selection": "none"}
        keys = {"problems": [problem], "optimizers": "untuned", "workers": 1}
        (record,) = reader.run(name="motor", **keys).records
        os.rename(*(f"results/motor/studies/{key}" for key in (record.study.key, "KEY")))
    given = {"np": np, "signals": SIGNALS, "labels": LABELS, "machines": np.arange(12) % 3}
    names = {"__name__": __name__, **given}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "yaml":
            content = YAML(typ="safe").load(text)
            keys = {"problems": content} if isinstance(content, list) else content
            assert hpo.run(REST | keys, dry_run=True, out="elsewhere").records
        for words in commands(text) if language == "sh" else ():
            parser = ArgumentParser()
            importlib.import_module(f"hpo.cli.{words[0]}").add_arguments(parser)
            args = parser.parse_args(words[1:])
            if words[0] in ("list", "check"):
                assert main(words) == 0
            elif words[0] == "run" and not (args.storage or args.tracking_uri):
                assert main([*words, "--dry-run", "--out", "elsewhere"]) == 0


@pytest.mark.parametrize("example", sorted(ROOT.glob("benchmarks/*.yaml")), ids=lambda p: p.name)
def test_the_experiments_behind_the_results_are_valid(example, project):
    assert hpo.run(example, dry_run=True).records


@pytest.mark.cluster
def test_the_tutorial_works_as_written(reader):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": os.environ | {"PATH": path, "BROWSER": "true"}, "text": True}
    output = ""
    for language, text in blocks(TUTORIAL):
        if text == "hpo ui\n":
            with socket.create_server(("127.0.0.1", 0)) as free:  # 5000 may be the developer's
                words = ["hpo", "ui", "--port", str(free.getsockname()[1])]
            with subprocess.Popen(words, stdout=subprocess.PIPE, **options) as server:
                try:
                    assert b"MLflow" in urlopen(server.stdout.readline().split()[-1]).read()
                finally:
                    server.terminate()
        elif not text.startswith("# "):
            runner = ["bash", "-e"] if language == "sh" else [sys.executable]
            output += subprocess.check_output([*runner, "-c", text], **options)
    assert re.search(r"Ray: 2 nodes, \d+ CPU, \d+ GPU\.", output)
    assert "takes at least 7" in output
    assert f"{load('results/first').summary.best_value.min()} {{'params." in output
    assert output.count("confidence") == 2
    assert "Best trial of charging-module" in output
    assert "Leap keeps every rule" in output
    assert "lshade is the best of 3 optimizers" in output
