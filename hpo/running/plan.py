"""What a run has to do, given what its folder already holds."""

from dataclasses import dataclass
from typing import Any

from hpo.analysis.text import count
from hpo.errors import at
from hpo.records import Study
from hpo.running.changes import reconcile
from hpo.running.experiment import Experiment, Pairing
from hpo.running.problems import TrialProblem
from hpo.running.store import Store


@dataclass
class Plan:
    experiment: Experiment
    store: Store
    todo: list[tuple[Study, Pairing]]
    """Seed by seed, so that a run stopped early has every optimizer on the same seeds."""

    @classmethod
    def make(cls, experiment: Experiment, store: Store, keep_results: bool) -> "Plan":
        store.manifest = reconcile(experiment, store, keep_results)
        todo = [
            (turn, study, pairing)
            for entry, pairing in zip(store.manifest.entries, experiment.pairings, strict=False)
            for turn, study in enumerate(entry.studies())
            if not store.is_done(study)
        ]
        return cls(experiment, store, [item[1:] for item in sorted(todo, key=lambda item: item[0])])

    @property
    def trial_problems(self) -> list[TrialProblem]:
        problems = {pairing.problem.label: pairing.problem for _, pairing in self.todo}
        return [problem for problem in problems.values() if isinstance(problem, TrialProblem)]

    @property
    def has_benchmarks(self) -> bool:
        return any(pairing.problem.info.benchmark for _, pairing in self.todo)

    @property
    def proven(self) -> set[str]:
        """The problems of which some trial is stored."""
        return {
            entry.problem
            for entry in self.store.manifest.entries
            if not entry.info.benchmark
            and any(map(self.store.has_results, entry.studies(earlier=True)))
        }

    def load(self) -> dict[str, Any]:
        """The user's data for each problem that has work left."""
        loaded = {}
        for problem in self.trial_problems:
            with at(problem.label):
                loaded[problem.label] = problem.workload.load()
        return loaded

    def overview(self) -> list[str]:
        pairings = self.experiment.pairings
        studies = sum(len(pairing.seeds) for pairing in pairings)
        evaluations = sum(pairing.budget * len(pairing.seeds) for pairing in pairings)
        lines = [
            f"{self.experiment.name}: {count(len(self.experiment.problems), 'problem')}, "
            f"{count(len({pairing.optimizer for pairing in pairings}), 'optimizer')}, "
            f"{count(studies, 'study', 'studies')}, {count(evaluations, 'trial')}."
        ]
        if done := studies - len(self.todo):
            lines.append(f"Already finished: {count(done, 'study', 'studies')}.")
        begun = (self.store.trials(s) for s, p in self.todo if not p.problem.info.benchmark)
        if stored := sum(trial.state.is_finished() for trials in begun for trial in trials):
            lines.append(f"Continuing from {count(stored, 'stored trial')} of unfinished studies.")
        left_out = [entry for entry in self.store.manifest.entries if entry.earlier_seeds]
        if left_out:
            kept = sum(len(entry.earlier_seeds) for entry in left_out)
            names = [
                "further seeds of " * bool(entry.seeds) + f"{entry.optimizer} on {entry.problem}"
                for entry in left_out
            ]
            lines.append(
                f"Kept, but not part of this comparison: {count(kept, 'study', 'studies')} "
                f"({', '.join(names[:3])}{', ...' * (len(names) > 3)}). "
                "They return when --problem, --optimizer and --seeds, or the file, name them."
            )
        return lines

    def parallelism(self) -> list[str]:
        """Per problem, what is left and how many workers it can keep busy."""
        if not self.todo:
            return ["Nothing is left to run."]
        totals: dict[str, list[int]] = {}
        for study, pairing in self.todo:
            problem = pairing.problem
            width = 1 if problem.info.benchmark else pairing.width
            total = totals.setdefault(problem.label, [0, 0, 0])
            total[:] = total[0] + 1, total[1] + study.budget, total[2] + width
        lines = [
            f"  {label}: {count(studies, 'study', 'studies')}, {count(trials, 'trial')}, "
            f"up to {width:,} at once"
            for label, (studies, trials, width) in totals.items()
        ]
        widest = sum(total[2] for total in totals.values())
        return [*lines, f"This can keep up to {count(widest, 'worker')} busy."]
