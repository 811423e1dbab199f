"""The MLflow calls in the user's own code, which are caught in files and reach the server later.

So a worker needs no route to the server, and an outage cannot fail a trial.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from hpo.trial_files import MLFLOW
from hpo.usercode.import_hook import on_import

RUN, ARTIFACTS = "run.json", "artifacts"
_STORE = ".mlflow-store"
_URI = "MLFLOW_TRACKING_URI"
_REPLACED = [_URI, "MLFLOW_REGISTRY_URI", "MLFLOW_ALLOW_FILE_STORE", "MLFLOW_DISABLE_TELEMETRY"]
_REPLACED += ["MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_RUN_ID"]


def is_redirected() -> bool:
    return os.environ.get(_URI, "").endswith(_STORE)


@contextmanager
def redirected(folder: Path) -> Iterator[None]:
    """Send MLflow's calls to a store of files in `folder`, whatever address the code sets."""
    uri = (folder / _STORE).as_uri()
    before = {name: os.environ.pop(name) for name in _REPLACED if name in os.environ}

    def redirect(mlflow: Any) -> None:
        chosen = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
        stack.callback(mlflow.set_tracking_uri, chosen)
        stack.callback(setattr, mlflow, "set_tracking_uri", mlflow.set_tracking_uri)
        mlflow.set_tracking_uri(uri)
        mlflow.set_tracking_uri = lambda uri: None

    try:
        with ExitStack() as stack:
            stack.enter_context(on_import("mlflow", redirect))
            os.environ.update({_URI: uri, "MLFLOW_ALLOW_FILE_STORE": "true"})
            os.environ["MLFLOW_DISABLE_TELEMETRY"] = before.get("MLFLOW_DISABLE_TELEMETRY", "true")
            yield
    finally:
        for name in _REPLACED:
            os.environ.pop(name, None)
        os.environ.update(before)


def active_run() -> str | None:
    """The id of the run that the user's code has left open."""
    run = sys.modules["mlflow"].active_run() if "mlflow" in sys.modules else None
    return run.info.run_id if run else None


def resume(run_id: str | None) -> None:
    """Make a run the open one again in a forked child, for which MLflow has forgotten it."""
    if run_id and not active_run():
        sys.modules["mlflow"].start_run(run_id)


def curves(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """The steps and values that a running job has logged, from the lines of the store's files."""
    found: dict[str, list[tuple[int, float]]] = {}
    for metrics in (folder / _STORE).glob("*/*/metrics"):
        for file in filter(Path.is_file, metrics.rglob("*")):
            rows = map(str.split, file.read_text().split("\n")[:-1])
            points = [(int(step), float(value)) for _, value, step, *_ in rows]
            found.setdefault(file.relative_to(metrics).as_posix(), points)
    return found


def export(folder: Path) -> None:
    """End the open runs, and replace the store in `folder` by plain files of what it holds."""
    store = folder / _STORE
    if not store.is_dir():
        return
    import mlflow  # a command's process may have written the store

    while (active := mlflow.active_run()) and active.info.artifact_uri.startswith(store.as_uri()):
        mlflow.end_run()
    mlflow.flush_async_logging()
    client = mlflow.MlflowClient(store.as_uri())
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = client.search_runs(experiments, order_by=["start_time"]) if experiments else []
    content: dict[str, Any] = {"metrics": [], "params": {}, "tags": {}}
    for n, run in enumerate(runs):
        # Further runs, such as one for each fold, stay apart by their place in the order.
        prefix, run_id = f"run{n + 1}/" if n else "", run.info.run_id
        for key in run.data.metrics:
            points = client.get_metric_history(run_id, key)
            content["metrics"] += [(prefix + key, m.value, m.timestamp, m.step) for m in points]
        content["params"] |= {prefix + key: value for key, value in run.data.params.items()}
        tags = run.data.tags.items()
        content["tags"] |= {prefix + k: v for k, v in tags if not k.startswith("mlflow.")}
        _move(run.info.artifact_uri, folder / MLFLOW / ARTIFACTS / prefix)
    for model in client.search_logged_models(experiments) if experiments else ():
        _move(model.artifact_location, folder / MLFLOW / ARTIFACTS / model.name)
    if runs:
        (folder / MLFLOW).mkdir(exist_ok=True)
        (folder / MLFLOW / RUN).write_text(json.dumps(content))
    shutil.rmtree(store)


def _move(uri: str, destination: Path) -> None:
    source = Path(unquote(urlsplit(uri).path))
    if _STORE in source.parts and source.is_dir() and any(source.iterdir()):
        shutil.copytree(source, destination, dirs_exist_ok=True)
