"""Which of MLflow's experiments belong to a results folder, also after a move or a copy.

A folder's experiment is tagged with the folder's id, its record, and with where it lies. A copy
has the record of its original, and a namesake has the place of a folder that is gone.
"""

import socket
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path

from mlflow.entities import Experiment, ViewType
from mlflow.exceptions import MlflowException

from hpo.errors import InputError
from hpo.store.folder import Store
from hpo.store.manifest import MANIFEST
from hpo.tracking import views
from hpo.tracking.connection import Connection
from hpo.tracking.mlflow_internals import CLASSIC_EXPERIMENT, saved_view
from hpo.usercode.fingerprint import digest

_RECORD, _FOLDER, _HOST = "hpo.record", "hpo.folder", "hpo.host"
_STUDIES = "hpo.studies"  # on an experiment of trials, the id of the one with their studies


def find(connection: Connection, store: Store) -> Experiment | None:
    """The experiment that the folder has written from where it lies, even if deleted since."""
    folder = _place(connection, store)[_FOLDER]
    found = _tagged(connection, _RECORD, store.id)
    return next((each for each in found if each.tags.get(_FOLDER) == folder), None)


def is_deleted(experiment: Experiment) -> bool:
    return bool(experiment.lifecycle_stage != "active")


class Experiments:
    """A folder's experiments: NAME for its studies, and NAME/trials if it has trials."""

    def __init__(self, connection: Connection, store: Store, say: Callable[[str], None]) -> None:
        self._connection, self._client = connection, connection.client
        self._store, self._say = store, say
        self._place = _place(connection, store)
        own = find(connection, store)
        self._keeps_names = own is not None  # whatever the user may have renamed them to
        self.studies = self._claim(store.folder.name, own or self._moved(), self._place)
        self.trials: Experiment | None = None
        if not all(info.benchmark for info in store.problems.values()):
            tags = {_STUDIES: self.studies.experiment_id}
            own = next(iter(_tagged(connection, _STUDIES, tags[_STUDIES])), None)
            self.trials = self._claim(_of_trials(self.studies), own, tags)

    def show(self, experiment: Experiment, name: str, view: views.View) -> None:
        """Make this the view that the links to one of the experiments open."""
        self._tag(experiment, {views.TAG: saved_view(name, experiment.creation_time or 0, view)})

    def _moved(self) -> Experiment | None:
        """The experiment that this folder wrote from a place where it no longer is."""
        for experiment in _tagged(self._connection, _RECORD, self._store.id):
            # A folder on another machine may well still be there.
            if experiment.tags.get(_HOST) == self._place.get(_HOST):
                before = self._store.folder.parent / experiment.tags.get(_FOLDER, "")
                if not _holds(before, self._store.id):
                    return experiment
        return None

    def _claim(self, name: str, own: Experiment | None, tags: Mapping[str, str]) -> Experiment:
        if own and is_deleted(own):
            self._client.restore_experiment(own.experiment_id)
            self._say(f"MLflow's experiment {own.name!r} had been deleted, and is restored.")
        if not (own and self._keeps_names):
            own = self._client.get_experiment(self._name(name, own, tags))
        self._tag(own, tags)
        return own

    def _name(self, name: str, own: Experiment | None, tags: Mapping[str, str]) -> str:
        """The id of an experiment of this name, or of `name (2)` if that is somebody else's."""
        for n in count(1):
            wanted = self._connection.experiment_name(name if n == 1 else f"{name} ({n})")
            try:
                holder = self._client.get_experiment_by_name(wanted)
            except MlflowException as error:
                if error.error_code == "PERMISSION_DENIED" and n < 100:
                    continue
                raise
            if holder and (holder.name == own.name if own else self._is_unclaimed(holder)):
                return str(holder.experiment_id)
            if not holder:
                break
            if self._is_predecessor(holder):
                self._set_aside(holder)
                break
        if own:
            self._client.rename_experiment(own.experiment_id, wanted)
            return str(own.experiment_id)
        root = self._connection.artifact_root
        return self._client.create_experiment(wanted, root, {**CLASSIC_EXPERIMENT, **tags})

    def _is_unclaimed(self, experiment: Experiment) -> bool:
        """Whether it was made by hand or by release 0.1.0, and has no other folder's runs."""
        if is_deleted(experiment) or {_RECORD, _STUDIES} & experiment.tags.keys():
            return False
        others = f"tags.record != '{self._store.id}'"
        return not self._client.search_runs([experiment.experiment_id], others, max_results=1)

    def _is_predecessor(self, experiment: Experiment) -> bool:
        """Whether it belongs to an earlier folder in this place."""
        if self._connection.embedded:
            return True
        return all(experiment.tags.get(key) == self._place[key] for key in (_FOLDER, _HOST))

    def _set_aside(self, experiment: Experiment) -> None:
        """Free its name. It is not deleted, since registered models may need its files."""
        name = self._connection.experiment_name(_of_trials(experiment))
        trials = self._client.get_experiment_by_name(name)
        for each in filter(None, [trials, experiment]):
            if is_deleted(each):  # MLflow reserves its name, and renames only active ones
                self._client.restore_experiment(each.experiment_id)
            aside = f"{each.name} (earlier, {experiment.experiment_id})"
            self._client.rename_experiment(each.experiment_id, aside)
            if _FOLDER in each.tags:
                self._client.delete_experiment_tag(each.experiment_id, _FOLDER)
            if is_deleted(each):
                self._client.delete_experiment(each.experiment_id)

    def _tag(self, experiment: Experiment, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            if experiment.tags.get(key) != value:
                self._client.set_experiment_tag(experiment.experiment_id, key, value)
                experiment.tags[key] = value


def _of_trials(studies: Experiment) -> str:
    # On Databricks a name begins with the user's folder, which is added again later.
    name = studies.name.rpartition("/")[2] if studies.name.startswith("/") else studies.name
    return f"{name}/trials"


def _place(connection: Connection, store: Store) -> dict[str, str]:
    """The tags of the folder's experiment. The embedded store moves along with its folders."""
    if connection.embedded:
        return {_RECORD: store.id, _FOLDER: store.folder.name}
    return {_RECORD: store.id, _FOLDER: str(store.folder), _HOST: digest(socket.gethostname())}


def _tagged(connection: Connection, tag: str, value: str) -> list[Experiment]:
    wanted = f"tags.`{tag}` = '{value}'"
    return connection.client.search_experiments(ViewType.ALL, filter_string=wanted)


def _holds(folder: Path, record: str) -> bool:
    try:
        return (folder / MANIFEST).exists() and Store(folder).id == record
    except (InputError, OSError):
        return True  # it cannot be told, and taking its experiment would do more harm
