"""A study's first trials under `start`: the user's points, then some points of earlier results."""

from collections.abc import Callable
from itertools import chain, zip_longest

from hpo.history import History
from hpo.start import Hint, within
from hpo.trial import Space
from hpo.workload import Params

CHECKED_RANKS = (0.25, 0.6)  # of the hints that are repeated, beside the best, to judge a source
CHECKED_SOURCES = 3  # the first ones. Of the others, only the best hint is repeated


class Opening:
    """Gives the values that are set for each of the first trials. The search chooses the rest."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._space: Space = {}
        self._sources: list[list[Hint]] = []
        # Where the objective defines the space, a first trial has to show it.
        self.first_hint = max(len(history.start.points), 0 if history.declared else 1)
        self.given: dict[int, set[str]] = {}
        """By trial, the parameters that were set here."""
        self._hints: tuple[Space, list[Params]] = {}, []  # the search's choice, and for what space

    def applied(
        self, number: int, proposal: Params, first_hints: Callable[[], list[Params]]
    ) -> tuple[Params, Space]:
        """A trial's parameters and their ranges, with any given values in place of the proposed."""
        history, turn = self._history, number - self.first_hint
        space = history.space if proposal else {}
        if self._hints[0] is not history.space:
            self._hints = history.space, first_hints() if self.sources else []
        hints = self._hints[1]
        given = hints[turn] if 0 <= turn < len(hints) else history.start.point(number)
        if not given:
            return proposal, space
        self.given[number] = set(given)
        if not history.declared and turn < 0:
            # With a range, a worker would move the value to the range that the objective asks for.
            space = {name: each for name, each in space.items() if name not in given}
        return proposal | given, space

    @property
    def sources(self) -> list[list[Hint]]:
        """Each source's hints in the space as it is known now, the best first."""
        if self._space is not self._history.space:
            self._space = self._history.space
            found = (within(hints, self._space) for hints in self._history.start.sources)
            self._sources = [hints for hints in found if hints]
        return self._sources

    def checks(self) -> list[Params]:
        """The points that a model repeats: each source's best, then some that show its scale."""
        hints = [source[0] for source in self.sources]
        for source in self.sources[:CHECKED_SOURCES]:
            hints += [source[int(share * len(source))] for share in CHECKED_RANKS]
        return _distinct(hints)

    def founders(self, size: int) -> list[Params]:
        """The sources' best points in turn, for half of a population. The rest of it explores."""
        count = max(size // 2, 1)
        turns = zip_longest(*(source[:count] for source in self.sources))
        return _distinct([hint for hint in chain.from_iterable(turns) if hint])[:count]


def _distinct(hints: list[Hint]) -> list[Params]:
    return list({repr(hint.params): hint.params for hint in hints}.values())
