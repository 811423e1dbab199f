"""A study's final model as a logged model, whose page says how to load it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities import LoggedModel, LoggedModelOutput, Metric

from hpo.records import ProblemInfo, Record
from hpo.store import urls
from hpo.tracking import study_content
from hpo.tracking.connection import Connection
from hpo.tracking.keys import NOTE, texts
from hpo.tracking.mlflow_internals import REGISTERED
from hpo.usercode.fingerprint import of_data

_FIT = "fit"  # the tag that tells a study's model from one that it had earlier


@dataclass(frozen=True)
class About:
    """Whose model it is."""

    experiment: str
    run: str
    tags: Mapping[str, str]
    record: Record
    info: ProblemInfo


def log(connection: Connection, about: About, folder: Path, timestamp: int) -> str:
    """Log the model in `folder`, unless it is there already. Returns its address."""
    client, record = connection.client, about.record
    tags = {**about.tags, _FIT: of_data(folder / "MLmodel")}
    best = texts(study_content.best_params(record, about.info))
    model = None
    for found in _of_study(connection, about.experiment, tags["study"]):
        # Release 0.1.0 did not tag the fit.
        same = found.tags[_FIT] == tags[_FIT] if _FIT in found.tags else found.params == best
        if same and not model:
            model = found
        else:
            _discard(connection, found)
    if not model:
        name = re.sub("[/:.%\"']", "_", f"{tags['optimizer']} seed {tags['seed']}")
        model = client.create_logged_model(about.experiment, name, about.run, tags, best)
    address = f"models:/{model.model_id}"
    tags[NOTE] = model.tags.get(NOTE) or note(connection, address)
    client.set_logged_model_tags(model.model_id, tags)
    scored, step = {metric.key for metric in model.metrics or ()}, record.trace.counts.evaluations
    scores = [item for item in study_content.scores(record).items() if item[0] not in scored]
    client.log_batch(about.run, [Metric(*item, timestamp, step, model.model_id) for item in scores])
    connection.upload_folder(model.artifact_location, folder)
    client.finalize_logged_model(model.model_id, "READY")
    outputs = client.get_run(about.run).outputs
    if model.model_id not in [each.model_id for each in (outputs.model_outputs if outputs else ())]:
        client.log_outputs(about.run, [LoggedModelOutput(model.model_id, 0)])
    return address


def discard(connection: Connection, experiment: str, study: str) -> None:
    """Delete the models of a study that no longer has one."""
    for model in _of_study(connection, experiment, study):
        _discard(connection, model)


def _discard(connection: Connection, model: LoggedModel) -> None:
    if REGISTERED not in model.tags:  # or the registry needs its files
        connection.client.delete_logged_model(model.model_id)


def loading_code(connection: Connection, address: str) -> str:
    return (
        "import mlflow\n\n"
        f"mlflow.set_tracking_uri({urls.without_password(connection.uri)!r})\n"
        f"model = mlflow.pyfunc.load_model({address!r})"
    )


def note(connection: Connection, address: str) -> str:
    """A model's description, in Markdown."""
    return f"```python\n{loading_code(connection, address)}\n```"


def _of_study(connection: Connection, experiment: str, study: str) -> list[LoggedModel]:
    return connection.client.search_logged_models([experiment], f"tags.study = '{study}'")
