"""Experiment files, and what is refused before Ray starts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from hpo.cli import main
from hpo.errors import InputError
from hpo.experiment.file import read_experiment
from hpo.experiment.space import parse_space

GOOD = """\
problems:
  - objective: train.py:loss
    space:
      lr: {low: 1e-4, high: 0.1, log: true}
      units: {low: 8, high: 128, type: int}
      bias: [on, off, no]
      epochs: 3
optimizers: [ihba, {name: dbo, size: 10}, tpe]
budget: 100
seeds: 2
"""


@pytest.fixture(autouse=True)
def code(project):
    project.write("train.py", "def loss(params): return 0\ndef two(a, b): return 0")
    project.write("broken.py", "import os\nimport no_such_package")


def test_a_file_is_read_as_yaml_1_2(project):
    experiment = read_experiment(project.write("2027-01-02.yaml", GOOD), {})
    (problem,) = experiment.problems.values()
    assert experiment.name == "2027-01-02"
    assert problem.space == {
        "lr": FloatDistribution(1e-4, 0.1, log=True),
        "units": IntDistribution(8, 128),
        "bias": CategoricalDistribution(["on", "off", "no"]),
    }
    assert problem.constants == {"epochs": 3}
    assert list(experiment.methods) == ["ihba", "dbo(size=10)", "tpe"]
    assert [(study.budget, study.seed) for study in experiment.studies] == [(100, 0), (100, 1)] * 3


def test_an_optimizer_can_be_named_as_it_is_shown(project):
    file = project.write(
        "a.yaml", GOOD.replace("size: 10", "size: 10, guided: true, prune: median")
    )
    first = read_experiment(file, {})
    names = ",".join(first.methods)
    assert names == "ihba,dbo(size=10, guided=True, prune=median),tpe"
    assert read_experiment(file, {"optimizers": names}).studies == first.studies


def test_a_flag_overrules_a_problems_own_keys(project):
    own = GOOD.replace("    space", "    prune: median\n    budget: 7\n    space")
    file = project.write("a.yaml", own)
    kept, overruled = (
        read_experiment(file, k).studies[0] for k in ({}, {"prune": "no", "budget": 9})
    )
    assert (kept.pruning["name"], kept.budget) == ("median", 7)
    assert (overruled.pruning, overruled.budget) == (None, 9)


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", " \r\n").encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        GOOD.replace("int", "INT").replace("budget", "Budget").replace("ihba", "IHBA").encode(),
    ],
    ids=["windows", "utf-16", "pasted", "letter-case"],
)
def test_a_file_as_people_save_it_means_the_same(project, saved):
    clean = read_experiment(project.write("a.yaml", GOOD), {})
    (project.path / "b.yaml").write_bytes(saved)
    found = read_experiment(project.path / "b.yaml", {})
    assert found.studies == clean.studies


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ihba,", "ihab,", "optimizers, entry 1: unknown optimizer 'ihab'. Did you mean 'ihba'?"),
        ("size", "sise", "'sise'. Did you mean 'size'?"),
        ("tpe]", "pso(size=4, inertia=1)]", "'pso(size=4' lacks a bracket. Within [...], put"),
        ("tpe]", "pso(4)]", "write settings as in dbo(size=10"),
        ("budget", "budgte", "unknown key 'budgte'. Did you mean 'budget'?"),
        ("space:", "spaces:", "problems, entry 1: unknown key 'spaces'. Did you mean 'space'?"),
        ("low: 8", "low: 800", "space: units: low (800) is above high (128)"),
        ("low: 1e-4", "low: 0", "lr: a log scale cannot pass through zero"),
        ("high: 0.1", "high: 0,1", "lr: write numbers with a decimal point"),
        ("type: int", "type: int, step: 7", "steps of 7 from low miss high. Did you mean 127?"),
        ("[on, off, no]", "[1, 2, 1]", "bias: the choice 1 is there twice"),
        ("[on, off, no]", "on, off", "bias: 'on, off' would be one text"),
        ("epochs: 3", "epochs: 1-10", "epochs: '1-10' would be one text"),
        ("[on, off, no]", "[None, 3]", "it is spelt null"),
        ("train.py", "trian.py", "trian.py does not exist. Did you mean 'train.py'?"),
        (":loss", ":los", "Did you mean 'loss'?"),
        (":loss", ":two", "should take one argument"),
        ("train.py", "broken.py", "No module named 'no_such_package' (broken.py, line 2)"),
        ("budget: 100", "budget: 0", "budget: must be from 1 to 1,000,000"),
        ("budget: 100", "budget: true", "budget: expected a number"),
        ("budget: 100", "budget: official", "train.py:loss has no official one"),
        ("budget: 100\n", "", "'budget' is missing"),
        ("seeds: 2", "seeds: 1e9", "seeds: give a count from 1 to 10,000"),
        ("seeds: 2", "seeds: [1, 1]", "seeds: must be different"),
        ("seeds: 2", "seeds: 2\nseeds: 3", 'line 11: found duplicate key "seeds"'),
        ("seeds: 2", "name: ../up", "name: '../up' cannot name a folder"),
        ("      units", "\tunits", "indent with spaces"),
        ("problems:", "```yaml\nproblems:", "line 1: found character '`' that cannot start"),
        ("tpe]", "ihba]", "ihba is there twice"),
        ("tpe]", "untuned]", "'lr' has no value"),
        ("problems:\n", "problems:\n  - analog-filtre\n", "Did you mean 'analog-filter'?"),
        ("problems:\n", "problems:\n  - cec2020/f7/d5\n", "problems, entry 1:"),
        ("seeds: 2", "seeds: &a [*a]", "more than the limit"),
    ],
)
def test_bad_input_is_refused_with_its_place(project, capsys, old, new, message):
    assert old in GOOD
    project.write("bad.yaml", GOOD.replace(old, new, 1))
    assert main(["run", "bad.yaml"]) == 2
    error = capsys.readouterr().err
    assert error.startswith("hpo: bad.yaml: ")
    assert message in error
    assert len(error.splitlines()) <= 2
    assert not project.out.exists()


def test_a_bad_flag_is_not_blamed_on_the_file(project, capsys):
    project.write("e.yaml", GOOD)
    for flag in ("--optimizer=ihba(size=5)", "--seeds=0-4", "--prune=median(warmup=3)"):
        assert main(["run", "e.yaml", flag]) == 2
        assert capsys.readouterr().err.startswith(f"hpo: {flag[2:7]}")


def test_a_misspelt_flag_or_command_gets_the_near_match(capsys):
    assert main(["run", "--problem", "cec2020", "--optimiser", "ihba"]) == 2
    assert main(["stats"]) == 2
    error = capsys.readouterr().err
    assert "Did you mean '--optimizer'?" in error
    assert "Did you mean 'status'?" in error


def test_a_dry_run_counts_and_writes_nothing(project, capsys):
    project.write("e.yaml", GOOD.replace("    space", "    seeds: 50\n    space"))
    assert main(["run", "e.yaml", "--dry-run", "--optimizer", "bas,tpe", "--seeds", "4,9,2"]) == 0
    output = capsys.readouterr().out
    assert "6 studies, 600 trials" in output
    assert "up to 18 workers" in output  # per seed, two antennae and a window of four
    assert not project.out.exists()


def test_list_shows_optimizers_settings_and_problems(capsys):
    assert main(["list"]) == 0
    output = capsys.readouterr().out
    for word in ("ihba", "mirror=true", "tpe", "parallel=4", "analog-filter", "scale=quick"):
        assert word in output


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
keys = st.sampled_from(["low", "high", "log", "type", "step", "choices", 5])
values = leaves | st.sampled_from(["int", "float"]) | st.lists(leaves, max_size=3)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    values | st.dictionaries(keys, values) | st.fixed_dictionaries({"low": leaves, "high": leaves})
)
def test_any_entry_is_a_parameter_or_a_clear_error(entry):
    try:
        space, constants, *_ = parse_space({"p": entry})
    except InputError as error:
        assert str(error).startswith("p: ")  # noqa: PT017
    else:
        assert [*space, *constants] == ["p"]


def test_a_dry_run_reads_the_users_data(project):
    project.write("readings.csv", "x,fault\n1,a\n,b\n")
    problem = {"workload": "tabular", "data": "readings.csv", "label": "fault"}
    with pytest.raises(InputError, match=r"line 3.*a value is missing"):
        project.run(problems=[problem], budget=5, dry_run=True)
