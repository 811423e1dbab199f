"""What a swarm plans for: a budget, the larger ones that it was extended to, or the clock."""

from hpo.history import History
from hpo.optimizers.base import Optimizer

# A study that is limited by time cannot know its number of trials, so it is sized for this many.
TIMED_BUDGET = 500


class Schedule:
    """Gives a swarm its size and its `pop.progress`."""

    def __init__(self, history: History, budget: int) -> None:
        self._history = history
        self.budgets = [budget]
        """The budgets that were planned for in turn."""

    def size(self, optimizer: Optimizer, dim: int) -> int:
        """The number of individuals. An extension does not change it."""
        budget = self.budgets[0]
        if self._history.progress is not None:
            budget = min(budget, TIMED_BUDGET)
        return optimizer.resolved_size(budget, dim)

    def progress(self, evaluations: int) -> float:
        """The share that is spent of the budget then in force, or of the time if that is more."""
        budget = next((each for each in self.budgets if each > evaluations), self.budgets[-1])
        return min(max(evaluations / budget, self._history.progress or 0.0), 1.0)
