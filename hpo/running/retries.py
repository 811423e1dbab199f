"""Running failed trials again, where the study stays one that its optimizer could have made."""

import shutil
from collections.abc import Sequence

from hpo.experiment.file import Experiment
from hpo.records import Study
from hpo.running.replay import replayed
from hpo.store.folder import Store
from hpo.text import count
from hpo.trial import Trial


class Retries:
    """The failed trials of a run's studies on which no later result depends."""

    def __init__(self, experiment: Experiment, store: Store, studies: Sequence[Study]) -> None:
        self._store = store
        self._numbers: list[tuple[Study, set[int]]] = []
        self._staying = 0
        for study in studies:
            trials = store.trials(study)
            if failed := {trial.number for trial in trials if trial.state == "FAIL"}:
                seen = _seen_by_kept_trials(experiment, study, trials)
                if free := {number for number in failed if number >= seen}:
                    self._numbers.append((study, free))
                self._staying += len(failed - free)

    @property
    def keys(self) -> set[str]:
        return {study.key for study, _ in self._numbers}

    def describe(self) -> str:
        again = sum(len(numbers) for _, numbers in self._numbers)
        text = f"Running {count(again, 'failed trial')} again."
        if self._staying:
            text += (
                f" Left as failed: {self._staying:,}, since later trials were chosen in their "
                "light. To run such a study anew, use another --name."
            )
        return text

    def reopen(self) -> None:
        """Take the failed trials out of the store. The run then proposes them once more."""
        store = self._store
        for study, numbers in self._numbers:
            trials = [
                Trial(trial.number, {}, {}) if trial.number in numbers else trial
                for trial in store.trials(study)
            ]
            while trials and not trials[-1].finished:
                trials.pop()
            store.reopen(study)
            for name in (*map(str, numbers), "final"):
                shutil.rmtree(store.folder / store.trial_folder(study, name), ignore_errors=True)
            store.storage.rewrite(study, store.problems[study.problem].direction, trials)


def _seen_by_kept_trials(experiment: Experiment, study: Study, trials: Sequence[Trial]) -> int:
    """How many of a study's first trials had a say in some trial that did not fail."""
    kept = [trial.number for trial in trials if trial.state in ("COMPLETE", "PRUNED")]
    if not kept:
        return 0
    seen = max(seen for _, seen in replayed(experiment, study, trials[: kept[-1] + 1]))
    window = experiment.window(study)
    return max(seen, window.visible(kept[-1])) if window else seen
