import pytest

from hpo.experiment.file import read_experiment
from hpo.report import outputs

CODE = """
    def loss(params):
        return (params["x"] - 0.7) ** 2 + (params.get("y", 0.3) - 0.3) ** 2

    def score(params):
        return -loss(params)

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if trial.suggest_categorical("kind", ["a", "b"]) == "b":
            return 1 + trial.suggest_int("depth", 1, 9) + x
        return loss({"x": x})
    """
SPACE = {"x": {"low": 0, "high": 1}, "y": {"low": 0, "high": 1}}


class Starter:
    """Runs, or only reads, an experiment whose one problem has a `start`."""

    def __init__(self, project):
        self.project = project
        project.write("t.py", CODE)

    def problem(self, start, function="loss", **keys):
        space = {} if function == "objective" else {"space": SPACE}
        return {"objective": f"t.py:{function}", "isolate": False, "start": start, **space, **keys}

    def run(self, problem, name="new", budget=6, **keys):
        return self.project.run(problems=[problem], name=name, budget=budget, workers=0, **keys)

    def read(self, start, function="loss", **keys):
        given = {"problems": [self.problem(start, function, **keys)], "budget": 5}
        (problem,) = read_experiment(given, {}).problems.values()
        return problem.start


@pytest.fixture
def starter(project):
    return Starter(project)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the report takes longer than these small runs."""
    monkeypatch.setattr(outputs, "write", lambda *args, **keys: None)
