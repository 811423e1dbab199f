"""Making a study's proposals beside the scheduler, so that a slow sampler stalls no other study."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import nullcontext

from hpo.trial import Trial

_SLOW_SECONDS = 0.02
_QUICK_AFTER = 100  # quick proposals in a row, from which a thread is not worth its cost
# More threads would share one interpreter, and leave less of it to the scheduler.
_SLOW_AT_ONCE = threading.Semaphore(2)


class Thinker:
    """Calls `ask`, and waits only briefly for it. `wake` tells the scheduler of a late answer.

    Without `wake`, it waits for as long as that takes.
    """

    def __init__(self, ask: Callable[[], Trial | None], wake: Callable[[], None] | None) -> None:
        self._ask, self._wake = ask, wake
        self._answer: Future[Trial | None] | None = None
        self._quick, self._slow = (
            0,
            False,
        )  # the quick proposals in a row; whether the last was slow

    @property
    def busy(self) -> bool:
        """Whether a proposal has been asked for and not yet taken."""
        return self._answer is not None

    def proposal(self) -> Trial | None:
        """The next proposal. None if the search has no more, or if this is still `busy`."""
        if self._answer is None:
            if not self._wake or self._quick >= _QUICK_AFTER:
                return self._timed()
            self._answer = Future()
            threading.Thread(target=self._think, args=[self._answer], daemon=True).start()
            wait([self._answer], timeout=0 if self._slow else _SLOW_SECONDS)
        if not self._answer.done():
            return None
        answer, self._answer = self._answer, None
        return answer.result()

    def _timed(self) -> Trial | None:
        began = time.monotonic()
        proposal = self._ask()
        self._quick = self._quick + 1 if time.monotonic() - began < _SLOW_SECONDS else 0
        self._slow = not self._quick
        return proposal

    def _think(self, answer: "Future[Trial | None]") -> None:
        try:
            with _SLOW_AT_ONCE if self._slow else nullcontext():
                answer.set_result(self._timed())
        except BaseException as error:
            answer.set_exception(error)
        if self._wake:
            self._wake()
