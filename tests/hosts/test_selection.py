"""What goes to a cluster, what stays at home, and what a trial is told of that."""

import os
import shutil
import subprocess

import pytest

from hpo import held_back
from hpo.errors import HpoError, InputError
from hpo.experiment.file import read_experiment
from hpo.workers import selection
from hpo.workers.selection import FOREIGN, HIDDEN, IGNORED, KEY, LINK, UNLISTED, select

LINE = {"x": {"low": 0, "high": 1}}
FILES = {
    ".gitignore": "*.csv\n!public.csv\nbuild/\n/job/local.py\n*.so\nbad\\\n",
    "private/patients.txt": "",
    "job/.env": "",
    "job/.gitignore": "notes\n!again.csv\n",
    "job/again.csv": "",
    "job/public.csv": "",
    "job/raw.csv": "",
    "job/notes/a.txt": "",
    "job/build/public.csv": "",
    "job/data/a.csv": "",
    "job/data/b.txt": "",
    "job/data/server.PEM": "",
    "job/id_rsa": "",
    "job/account.json": '{"private_key": "-----BEGIN PRIVATE KEY-----\\nabc"}',
    "job/results/e/experiment.json": "",
    "job/results/summary.txt": "",
    "job/mlflow.db-wal": "",
    "job/train.py": "import local, fast",
    "job/local.py": "",
    "job/fast.cpython-311.so": "",
    "job/other.so": "",
}
LINKS = {
    "linked": "../private",
    "to_key": "id_rsa",
    "to_ignored": "notes/a.txt",
    "to_hidden": ".env",
    "to_plain": "data/b.txt",
    "data/circle": "..",
    "knot": "knot",
}


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


@pytest.fixture
def job(project):
    for name, text in FILES.items():
        project.write(name, text)
    for name, target in LINKS.items():
        (project.path / "job" / name).symlink_to(target)
    git(project.path, "init")
    return project.path / "job"


def chosen(job, *named):
    found = select([job / "train.py", job / "local.py"], [job], [job / name for name in named])
    held = {os.path.relpath(path, job): why for path, why in found.held_back.items()}
    return {os.path.relpath(path, job) for path in found.sent}, held


@pytest.mark.parametrize("lacking", [None, "git", "repository"])
def test_only_code_and_harmless_files_go(job, lacking, monkeypatch):
    if lacking == "git":
        monkeypatch.setenv("PATH", "")
    elif lacking:
        shutil.rmtree(job.parent / ".git")
    sent, held = chosen(job)
    code = {"train.py", "local.py", "fast.cpython-311.so"}
    assert sent == {*code, "again.csv", "public.csv", "data/b.txt", "to_plain"}
    assert held == {
        **dict.fromkeys([".env", ".gitignore", "to_hidden"], HIDDEN),
        **dict.fromkeys(["raw.csv", "notes", "build", "data/a.csv"], IGNORED),
        **dict.fromkeys(["other.so", "to_ignored"], IGNORED),
        **dict.fromkeys(["id_rsa", "account.json", "data/server.PEM", "to_key"], KEY),
        **dict.fromkeys(["linked", "knot", "data/circle"], LINK),
        **dict.fromkeys(["results", "mlflow.db-wal"], FOREIGN),
    }


def test_git_is_asked_about_tracked_files_its_settings_and_inner_repositories(job, project):
    git(job, "add", "--force", "raw.csv")
    git(job, "config", "core.excludesFile", project.write("everywhere", "b.txt"))
    project.write("job/library/.gitignore", "*.txt")
    project.write("job/library/own.csv", "")
    project.write("job/library/own.txt", "")
    git(job / "library", "init")
    sent, held = chosen(job)
    assert {"raw.csv", "library/own.csv"} <= sent
    assert held["library/own.txt"] == held["data/b.txt"] == IGNORED


def test_what_files_lists_goes_but_no_key_within_a_listed_folder(job):
    sent, held = chosen(job, "data", "linked", "id_rsa", ".env")
    assert {"data/a.csv", "linked/patients.txt", "id_rsa", ".env", "local.py"} <= sent
    assert (held["data/server.PEM"], held["public.csv"]) == (KEY, UNLISTED)
    # The folder itself can be listed, to add one file to what would go anyway.
    assert chosen(job, ".", "raw.csv")[0] == {*chosen(job)[0], "raw.csv"}


def test_too_much_is_refused(job, monkeypatch):
    monkeypatch.setattr(selection, "MAX_FILES", 4)
    with pytest.raises(InputError, match="past the limit"):
        chosen(job)


def test_the_code_of_a_command_and_of_a_live_function_is_known(project):
    for name in ("fit.sh", "key.pem", "helper.py", "lib/__init__.py", "lib/late.py", "unused.py"):
        project.write(name, "")
    project.write("bin/fit.py", "import helper")

    def loss(params):
        from lib import late

        return late

    commands = ["sh fit.sh --key key.pem {x}", "python -u bin/fit.py {x}"]
    problems = [{"command": line, "metric": "v", "space": LINE} for line in commands]
    problems.append({"objective": loss, "space": LINE})
    found = read_experiment({"problems": problems, "budget": 1}, {}).problems.values()
    assert [{os.path.relpath(file) for file in problem.scripts} for problem in found] == [
        {"fit.sh"},
        {"bin/fit.py", "helper.py"},
        {"lib/__init__.py", "lib/late.py"},
    ]


@pytest.mark.parametrize(
    ("error", "path"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data/a.txt'", "data"),
        ("FileNotFoundError: /tmp/copy/job/raw.csv not found.", "raw.csv"),
        ("CommandFailed: exit status 1, after: cat: id_rsa: No such file or directory", "id_rsa"),
        ("ModuleNotFoundError: No module named 'plugin'", "plugin.py"),
        ('  File "/data/job/t.py", line 3\n    data.draw.csv(plugin)\nKeyError: 1', None),
    ],
)
def test_an_error_that_names_a_missing_file_gets_the_reason(error, path):
    reasons = dict.fromkeys(["data", "raw.csv", "id_rsa", "plugin.py"], IGNORED)
    note = f". {path} was not sent to the cluster, as it is ignored by git. If trials need it, "
    expected = f"{error}{note}list it under `files`" if path else error
    assert held_back.explain(error, reasons) == expected


def test_on_a_cluster_a_trial_is_told_why_and_gets_what_is_listed(job, project, cluster, capsys):
    project.write(
        "job/train.py",
        """
        import os, local
        def loss(params):
            print(params["db"], sorted(set(os.listdir()) - {"__pycache__"}))
            return len(open("linked/patients.txt").read() + open("raw.csv").read())
        """,
    )
    entry = 'objective: train.py:loss, space: {x: [1], db: "mysql://me:SEKRET@db"}'
    options = {"out": job / "results", "optimizers": "random", "budget": 1, "workers": 1}
    with pytest.raises(HpoError, match="linked was not sent to the cluster, as it is a link"):
        project.run(project.write("job/a.yaml", f"problems: [{{{entry}}}]"), **options)
    said = capsys.readouterr().out
    assert "Sending 7 files" in said
    assert "like a key file: account.json, id_rsa, to_key and data/server.PEM." in said
    (output,) = job.rglob("output.log")
    arrived = ["a.yaml", "again.csv", "data", "local.py", "public.csv", "to_plain", "train.py"]
    assert output.read_text().startswith(f"mysql://me:***@db {arrived}")

    file = project.write("job/b.yaml", f"problems: [{{{entry}, files: [linked, raw.csv]}}]")
    assert project.run(file, **options).trials.value.tolist() == [0]
