"""Trials in a database, whose connections may drop at any time."""

import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage, get_storage
from optuna.trial import FrozenTrial
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError

from hpo.errors import HpoError
from hpo.optuna_internals import set_times
from hpo.store import urls
from hpo.store.backend import Backend, Result

PATIENCE_SECONDS = 120.0  # for a server that restarts or fails over
_PING_SECONDS = 2.0
_LOCK_SECONDS = 3.0  # in which the server notices that the connection with our lock is gone


class Database(Backend):
    """The database of the experiment `name`. PostgreSQL also holds a lock on that name."""

    def __init__(self, url: str, name: str) -> None:
        self._url, self._name = url, name
        self._locking = False
        self._lock: sqlalchemy.Connection | None = None  # the lock lasts as long as this is open
        self._pinged_at = 0.0
        with self._explained():
            self._database = RDBStorage(url, engine_kwargs={"pool_pre_ping": True})
        self.storage = get_storage(self._database)  # with Optuna's cache of finished trials

    def finish(self, trial_id: int, result: FrozenTrial) -> None:
        if not self._database.get_trial(trial_id).state.is_finished():
            self.storage.set_trial_state_values(trial_id, result.state, result.values)
        set_times(self._database, trial_id, result)

    def attempt(self, action: Callable[[bool], Result]) -> Result:
        deadline, again = time.monotonic() + PATIENCE_SECONDS, False
        with self._explained():
            while True:
                try:
                    again |= self._locking and self._hold_lock(_LOCK_SECONDS)
                    return action(again)
                except (SQLAlchemyError, StorageInternalError) as error:
                    if not self._is_outage(error) or time.monotonic() > deadline:
                        raise
                time.sleep(0.5 if again else 0.05)
                again = True

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        try:
            if self._database.engine.name == "postgresql":
                with self._explained():
                    self._hold_lock(0)
                self._locking = True
            yield
        finally:
            self._locking = False
            self._drop_lock()

    def sync(self) -> None:
        """Take a lost lock again also while no trial ends. An outage then stops nothing."""
        if self._locking and time.monotonic() > self._pinged_at + _PING_SECONDS:
            self._pinged_at = time.monotonic()
            with suppress(DBAPIError):
                self._hold_lock(_LOCK_SECONDS)

    def _hold_lock(self, seconds: float) -> bool:
        """Make sure of the lock. Gives whether it had to be taken anew."""
        if self._lock:
            with suppress(DBAPIError):
                self._lock.scalar(sqlalchemy.select(1))
                return False
            self._drop_lock()
        take = sqlalchemy.func.pg_try_advisory_lock(zlib.crc32(f"{self._name}/".encode()))
        session = self._database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        deadline = time.monotonic() + seconds
        while not session.scalar(sqlalchemy.select(take)):
            if time.monotonic() > deadline:
                session.close()
                self._locking = False
                raise HpoError(f"another driver is running {self._name!r} on this storage")
            time.sleep(0.1)
        self._lock = session
        return True

    def _drop_lock(self) -> None:
        if self._lock:
            self._lock.invalidate()  # ends the session, and the lock with it
            self._lock.close()
            self._lock = None

    def _is_outage(self, error: BaseException) -> bool:
        cause = error.__cause__ if isinstance(error, StorageInternalError) else error
        dropped = isinstance(cause, DBAPIError) and cause.connection_invalidated
        on_a_server = self._database.engine.name != "sqlite"
        return on_a_server and (dropped or isinstance(cause, OperationalError))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a database's error into a message without passwords."""
        try:
            yield
        except (SQLAlchemyError, StorageInternalError, ImportError) as error:
            cause = urls.explain(error.__cause__ or error, self._url)
            if isinstance(error, ImportError):
                cause += ". For PostgreSQL, install the extra [postgres]"
            place = urls.without_password(self._url)
            raise HpoError(f"cannot use the storage {place}: {cause}") from None
