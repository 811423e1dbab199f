"""Getting the embedded store ready to be browsed, and finding each folder's page in it."""

import time
from collections.abc import Iterator, Sequence

from hpo.errors import HpoError, InputError
from hpo.store.folder import Store
from hpo.tracking import experiments, views
from hpo.tracking.connection import Connection
from hpo.tracking.places import DATABASE
from hpo.tracking.sync import Say, explained, sync

_POLL_SECONDS = 0.5


def connect(stores: Sequence[Store], say: Say) -> Connection:
    """A connection to the embedded store beside these folders."""
    out = stores[0].folder.parent
    if all(store.tracking_uri for store in stores) and not (out / DATABASE).exists():
        raise InputError(f"these results are in the MLflow at {stores[-1].tracking_uri}. Open that")
    with explained(f"use {out / DATABASE}", None):
        return Connection(None, out, say)


def links(connection: Connection, stores: Sequence[Store], say: Say) -> Iterator[tuple[Store, str]]:
    """Each folder with the link to its studies, as soon as MLflow has them.

    A copy that is missing or was cut off is made first. A run that is starting is waited for.
    """
    starting = []
    for store in stores:
        if _is_starting(connection, store):
            starting.append(store)
        elif link := _link(connection, store, say):
            yield store, link
    for store in starting:
        say(f"Waiting for {store.folder.name} to reach MLflow.")
        while _is_starting(connection, store):
            time.sleep(_POLL_SECONDS)
        if link := _link(connection, store, say):
            yield store, link


def _is_starting(connection: Connection, store: Store) -> bool:
    if store.tracking_uri or not store.is_running():
        return False
    found = experiments.find(connection, store)
    return not (found and views.TAG in found.tags)


def _link(connection: Connection, store: Store, say: Say) -> str | None:
    name, found = store.folder.name, experiments.find(connection, store)
    if found and experiments.is_deleted(found):
        say(f"{name} was deleted from MLflow. `hpo sync` brings it back.")
        return None
    if store.tracking_uri:
        say(f"{name} is in the MLflow at {store.tracking_uri}.")
    elif not (store.is_running() or (found and _is_whole(connection, found.experiment_id))):
        say(f"Copying {name} to MLflow.")
        try:
            sync(store, None, say)
        except HpoError as error:
            say(f"{name}: {error}")
        found = experiments.find(connection, store)
    return views.plain_link(found.experiment_id) if found else None


def _is_whole(connection: Connection, experiment: str) -> bool:
    """Whether the copy of a folder that is not running shows no sign of having been cut off."""
    assert connection.embedded is not None
    if connection.embedded.rebuilt:
        return False
    unfinished = "attributes.status != 'FINISHED' and attributes.status != 'FAILED'"
    return not connection.client.search_runs([experiment], unfinished, max_results=1)
