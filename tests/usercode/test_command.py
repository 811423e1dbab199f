"""`command:` runs any program."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpo
from hpo.errors import HpoError
from hpo.store.folder import Store
from hpo.usercode.command import Command, named_values

SPACE = {"x": {"low": 0, "high": 1}}


def run(project, command, space=SPACE, **keys):
    problem = {"command": command, "metric": "loss", "space": space}
    return project.run(problems=[problem], workers=0, **{"optimizers": "grid", "budget": 3} | keys)


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("loss=0.31", {"loss": 0.31}),
        ("[INFO] epoch = 3, val/loss=-1e-3; acc=.5.", {"epoch": 3, "val/loss": -0.001, "acc": 0.5}),
        ("\x1b[32mloss=2\x1b[0m\r\n", {"loss": 2}),
        ('{"loss": 0.5, "stage": "val"}', {"loss": 0.5, "stage": "val"}),
        ("date=2027-01-02 time=12:30 version=1.2.3 loss=0,31 mode=info", {}),
    ],
)
def test_a_line_is_read(line, values):
    assert named_values(line) == values


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text())
def test_any_value_stays_one_argument(value):
    command = Command.of("run --a {a} --b={a} '{{x}} y'", "loss")
    assert command.arguments({"a": value}) == ["run", "--a", value, f"--b={value}", "{x} y"]


def test_an_inactive_parameter_takes_its_flag_along():
    command = Command.of("run --a {a} --b={b} c={c} --flag --d {d}", "loss")
    assert command.arguments({"d": [1, 2]}) == ["run", "--flag", "--d", "[1, 2]"]


def test_values_never_meet_a_shell(project):
    project.write(
        "t.py", "import json, sys; print('loss=1'); json.dump(sys.argv[1:], open('a', 'w'))"
    )
    choices = ["two words", "$(touch pwned); `id` > x", 'it\'s "{x}"']
    results = run(project, "python t.py {x} {seed}", {"x": choices})
    for row in results.trials.itertuples():
        assert json.loads((results.folder / row.folder / "a").read_text()) == [row.params_x, "0"]
    assert sorted(results.trials.params_x) == sorted(choices)


def test_an_edited_script_is_noticed(project):
    project.write("t.sh", "#!/bin/sh\necho loss=$1").chmod(0o755)
    assert sorted(run(project, "./t.sh {x}").trials.value) == [0, 0.5, 1]
    project.write("t.sh", "#!/bin/sh\necho loss=-$1")
    with pytest.raises(hpo.InputError, match=r"t\.sh changed"):
        run(project, "./t.sh {x}")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('loss=1'); raise KeyError('z')", "exit status 1, after: KeyError: 'z'"),
        ("print('error=1')", "printed no line such as loss=0.5"),
        ("print('loss=nan')", "returned NaN"),
    ],
)
def test_a_failure_is_named(project, code, message):
    project.write("t.py", code)
    with pytest.raises(HpoError, match=message):
        run(project, "python t.py {x}")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python t.py {x} | tee log", r"'\|' needs a shell"),
        ("python t.py {x} 2>&1", "needs a shell"),
        ("CUDA=0 python t.py {x}", "'CUDA=' needs a shell"),
        ("python t.py {y} {x}", "unknown parameter 'y'"),
        ("python t.py", "never gets the parameter 'x'"),
        ("pyhton t.py {x}", "pyhton is not a program"),
        ("python 't.py {x}", "no closing quotation"),
    ],
)
def test_a_bad_command_is_refused(project, command, message):
    with pytest.raises(hpo.InputError, match=message):
        run(project, command)


def test_steps_rise_and_a_child_in_the_background_holds_nothing_up(project):
    lines = "echo epoch=$e step=2; echo epoch=$e loss=$e"
    project.write("t.sh", f"sleep 99 &\nfor e in 0 1 5; do {lines}; done; echo loss=$1")
    folder = run(project, "sh t.sh {x}", {"x": [-3.1e-05]}, prune=True).folder
    store = Store(folder)
    (trial,) = store.trials(store.studies[0])
    assert trial.reports == {0: 0, 1: 1, 5: 5, 6: -3.1e-05}
    assert "loss=-0.000031" in (folder / trial.folder / "output.log").read_text()
    assert trial.seconds < 50
