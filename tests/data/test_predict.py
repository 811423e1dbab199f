import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests

import hpo
from hpo.cli import main
from hpo.models.save import save
from hpo.workloads.tabular import Tabular

EXAMPLES = Path(__file__).parents[2] / "examples" / "own_workloads"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, toy_file, recordings, write_folder):
    """One real run: the user's workload on recordings, and every example."""
    from hpo.experiment.yaml_file import read_mapping

    home = tmp_path_factory.mktemp("run")
    data = write_folder(home / "data", recordings)
    problems = [{"workload": f"{toy_file}:Toy", "label": "toy", "data": str(data), "window": 20}]
    problems[0]["seeds"] = 3
    for file in sorted(EXAMPLES.glob("*.yaml")):
        (entry,) = read_mapping(file)["problems"]
        kind = "workload" if "workload" in entry else "objective"
        problems.append(entry | {kind: str(EXAMPLES / entry[kind]), "label": file.stem})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HPO_CACHE", str(home / "cache"))
        keys = {"problems": problems, "optimizers": ["random"], "budget": 2, "seeds": 1}
        return hpo.run(out=home / "results", workers=1, quiet=True, name="all", **keys), data


def model_of(results, problem, seed=0):
    (study,) = (
        r.study for r in results.records if (r.study.problem, r.study.seed) == (problem, seed)
    )
    return results.folder / "studies" / study.key / "model"


@pytest.fixture
def predict(tmp_path, capsys):
    def predict(*arguments):
        code = main(["predict", *map(str, arguments), "--out", str(tmp_path / "answers.csv")])
        remarks = capsys.readouterr().err
        return None if code else pd.read_csv(tmp_path / "answers.csv", na_filter=False), remarks

    return predict


def test_every_example_runs(tuned):
    summary = tuned[0].summary.set_index("problem")
    assert set(summary.index) == {"toy", *(file.stem for file in EXAMPLES.glob("*.yaml"))}
    assert summary["finished"].all()
    assert not summary["failures"].any()
    assert summary.loc[["forest", "network"], "test_accuracy"].min() > 0.8
    assert summary.loc["sklearn_objective", "best_value"] > 0.9
    assert summary.loc["torch_objective", "best_value"] < 1.5


@pytest.mark.parametrize("seed", range(3))
def test_held_out_recordings_give_the_recorded_accuracy(seed, tuned, predict):
    results, data = tuned
    choice = "--problem", "toy", "--seed", seed, "--held-out"
    answers, _ = predict(results.folder, data, *choice)
    recorded = results.summary.query("problem == 'toy'")["test_accuracy"].iloc[seed]
    assert (answers["class"] == answers["label"]).mean() == recorded
    assert sorted(answers["label"]) == ["'=worn", "défaut", "healthy"]
    assert predict(results.folder, *choice)[0]["name"].equals(answers["name"])


def test_the_study_is_chosen_by_validation(tuned, predict):
    results, data = tuned
    toys = results.summary.query("problem == 'toy'")
    answers, remarks = predict(results.folder, data, "--problem", "toy")
    assert f"seed {toys.loc[toys['best_value'].idxmin(), 'seed']}, the best of 3" in remarks
    assert len(answers) == 15
    assert "only --held-out is a test" in remarks
    assert "choose a model with --problem" in predict(results.folder, data)[1]


def test_one_recording_in_any_format_gets_the_same_answer(tuned, predict, recordings, tmp_path):
    results, data = tuned
    model, x = model_of(results, "toy"), recordings["healthy"][2]
    expected = predict(model, data)[0].set_index("name").loc["healthy/run2.csv"]
    np.save(tmp_path / "new.npy", x)
    pd.DataFrame({"ib": x[1], "spare": 0, "ia": x[0]}).to_csv(
        tmp_path / "new.csv", sep=";", decimal=","
    )
    for name in ("new.npy", "new.csv"):
        answer = predict(model, tmp_path / name)[0].iloc[0]
        assert answer.tolist() == [name, expected["class"], pytest.approx(expected["confidence"])]
    np.save(tmp_path / "new.npy", x[:, :9])
    assert "has 9 samples; the model needs 20" in predict(model, tmp_path / "new.npy")[1]
    np.save(tmp_path / "new.npy", x[0])
    assert "1 channels, but the model has 2" in predict(model, tmp_path / "new.npy")[1]


def test_an_mlflow_address(tuned, predict, monkeypatch):
    import mlflow

    results, data = tuned
    monkeypatch.chdir(data.parent)
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    client = mlflow.MlflowClient(f"sqlite:///{results.folder.parent}/mlflow.db")
    experiment = client.get_experiment_by_name("all").experiment_id
    (run,) = client.search_runs([experiment], "tags.problem = 'toy' and tags.seed = '0'")
    answers, _ = predict(run.data.tags["model"], data)
    assert answers.equals(predict(model_of(results, "toy"), data)[0])
    assert "cannot fetch" in predict("models:/m-none", data)[1]


def test_own_models_read_tables(tuned, predict, tmp_path):
    from sklearn.datasets import load_digits, load_wine

    wine, digits = load_wine(as_frame=True), load_digits()
    wine.data.iloc[:, ::-1].to_csv(tmp_path / "wine.csv", index=False)
    answers, _ = predict(model_of(tuned[0], "forest"), tmp_path / "wine.csv")
    assert np.mean(answers["class"] == wine.target_names[wine.target]) > 0.9
    np.savetxt(tmp_path / "digits.csv", digits.data, "%d", ",")
    answers, _ = predict(model_of(tuned[0], "network"), tmp_path / "digits.csv")
    assert np.mean(answers["class"] == digits.target) > 0.8


def test_models_load_together_without_the_project(tuned, without_hpo):
    folders = [model_of(tuned[0], name) for name in ("toy", "forest", "network")]
    printed = without_hpo(
        "import mlflow\n"
        "for model in map(mlflow.pyfunc.load_model, sys.argv[1:]):\n"
        "    print(*model.predict(model.input_example).columns)",
        *folders,
    )
    assert printed.splitlines() == ["class confidence"] * 3
    pins = (folders[2] / "requirements.txt").read_text().split()
    assert all("==" in pin and "+" not in pin for pin in pins)
    names = {pin.partition("==")[0] for pin in pins}
    assert {"torch", "mlflow"} <= names
    assert not names & {"swarm-hpo", "ray"}


def test_a_model_uses_the_installed_code_only_if_it_is_its_own(tuned, tmp_path):
    folder = model_of(tuned[0], "toy")
    older = shutil.copytree(folder, tmp_path / "older")
    (package,) = older.glob("code/hpo_model_*")
    with (package / "hpo/errors.py").open("a") as file:
        file.write("# another release")
    package.rename(package.with_name("hpo_model_older"))
    about = older / "MLmodel"
    about.write_text(about.read_text().replace(package.name, "hpo_model_older"))
    models = [mlflow.pyfunc.load_model(path) for path in (folder, older)]
    homes = [type(model.get_raw_model()).__module__.partition(".")[0] for model in models]
    assert homes == ["hpo", "hpo_model_older"]
    pd.testing.assert_frame_equal(*(model.predict(model.input_example) for model in models))


def test_blocks_of_a_single_recording_are_named_and_scored_again(
    toy, recordings, write_folder, predict, tmp_path
):
    data = write_folder(tmp_path / "data", {k: v[-1:] for k, v in recordings.items()})
    workload = toy(data=data, window=8, stride=4, channels=("Ib",), rate=50)
    final = workload.finish(workload.prepare(workload.load(), map), {"C": 1}, hpo.Context())
    save(final, tmp_path / "model")
    answers, _ = predict(tmp_path / "model", data, "--held-out")
    assert answers["name"].str.fullmatch(r".*/run0\.csv\[\d+:\d+\]").all()
    np.testing.assert_allclose(
        answers["confidence"], np.max(final.diagnostics["probabilities"], 1), atol=1e-5
    )
    pd.DataFrame({"t": np.arange(20) / 100, "Ib": 1}).to_csv(tmp_path / "fast.csv", index=False)
    assert "100 Hz; the model needs 50" in predict(tmp_path / "model", tmp_path / "fast.csv")[1]


@pytest.fixture
def table_model(table, tmp_path):
    table.to_csv(path := tmp_path / "t.csv", index=False)
    workload = Tabular(data=path, label="fault", group="machine", model="hkelm")
    final = workload.finish(workload.load(), workload.untuned(), hpo.Context())
    save(final, tmp_path / "model")
    return tmp_path / "model", final


def test_a_table_model(table_model, table, predict, tmp_path, capsys):
    folder, final = table_model
    answers, _ = predict(folder, tmp_path / "t.csv", "--held-out")
    assert (answers["class"] == answers["label"]).mean() == final.metrics["test_accuracy"]
    table.drop(columns="fault").assign(mode="remote").to_excel(tmp_path / "new.xlsx")
    assert "unknown category 'remote'" in predict(folder, tmp_path / "new.xlsx")[1]
    table.drop(columns="speed").to_csv(tmp_path / "new.csv")
    assert "unknown column 'speed'" in predict(folder, tmp_path / "new.csv")[1]

    shutil.copy(tmp_path / "t.csv", tmp_path / "answers.csv")
    assert "would overwrite" in predict(folder, tmp_path / "answers.csv")[1]
    assert main(["predict", str(folder), str(tmp_path / "t.csv")]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 121
    about = folder / "MLmodel"
    about.write_text(about.read_text().replace("hpo_format: 1", "hpo_format: 2"))
    assert "newer" in predict(folder, tmp_path / "t.csv")[1]


def test_mlflow_serves_a_model(table_model, table):
    folder, final = table_model
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["models", "serve", "-m", folder, "-p", str(port), "--env-manager", "local"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", *command], env=os.environ | {"PATH": path}, process_group=0
    )
    rows = table.assign(speed=table["speed"] + 0.5)
    try:
        while server.poll() is None:
            try:
                body = {"dataframe_records": json.loads(rows.to_json(orient="records"))}
                reply = requests.post(f"http://127.0.0.1:{port}/invocations", json=body)
                break
            except requests.ConnectionError:
                time.sleep(0.2)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert [row["class"] for row in reply.json()["predictions"]] == list(final.model.predict(rows))
