"""Everything private to Optuna that this package relies on. Each has a test of its own."""

import optuna
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.study._frozen import FrozenStudy
from optuna.trial import FrozenTrial

_STUDIES = "substr(study_name, 1, :length) = :prefix"
_TRIALS = (
    f"trial_id IN (SELECT trial_id FROM trials JOIN studies USING (study_id) WHERE {_STUDIES})"
)
# Where a database holds our texts: table, column, and the rows of studies with a name's prefix.
TEXT_COLUMNS = (
    ("trial_params", "distribution_json", _TRIALS),
    ("trial_user_attributes", "value_json", _TRIALS),
    ("studies", "study_name", _STUDIES),
)


def storage_of(study: optuna.Study) -> BaseStorage:
    return study._storage


def id_of(study: optuna.Study | FrozenStudy) -> int:
    """The id under which a study's storage knows it."""
    return study._study_id


def editable(storage: InMemoryStorage, trial_id: int) -> FrozenTrial:
    """A stored trial, to change in ways for which Optuna has no call.

    This storage returns the very object that it keeps, not a copy.
    """
    return storage.get_trial(trial_id)


def renumber(trial: optuna.Trial, number: int) -> None:
    """Change what `trial.number` gives. A live trial keeps its own copy of the stored one."""
    trial._cached_frozen_trial.number = number
