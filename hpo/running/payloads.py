"""Getting each problem's data and each optimizer's code ready for the workers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hpo import passwords
from hpo.errors import at
from hpo.experiment.file import Experiment
from hpo.experiment.problems import TrialProblem
from hpo.payload import Payload
from hpo.records import Study
from hpo.store.folder import Store
from hpo.workers.executor import Executor


def prepare(
    experiment: Experiment,
    todo: Sequence[Study],
    loaded: dict[str, Any],
    executor: Executor,
    store: Store,
    say: Callable[[str], None],
) -> dict[str, Payload]:
    """The payloads by study. `loaded` has what the workloads' `load` gave, and is emptied."""
    # Sized first, so that a request that no node can meet is refused before any long work.
    problems = experiment.trial_problems(todo)
    by_problem = {problem.label: _sized(problem, executor) for problem in problems}
    by_optimizer = {}
    for study in todo:
        if study.problem not in by_problem and study.optimizer not in by_optimizer:
            method = experiment.methods[study.optimizer]
            payload = Payload(method, method.source, study.identity["optimizer"]["code"])
            by_optimizer[study.optimizer] = executor.put(executor.place([payload], study.optimizer))
    for problem in problems:
        label, workload = problem.label, problem.workload
        with at(label):
            code = executor.put(by_problem[label], problem.files)
            spread = partial(executor.map, replace(code, cpus=1, gpus=0))
            data = workload.prepare(loaded.pop(label), spread)
        for name in problem.shared:
            if not (path := problem.folder / name).exists():
                (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        whole = replace(code, data=(workload, data), isolated=problem.isolated)
        by_problem[label] = executor.put(replace(whole, shared=tuple(problem.shared)))
        notes = tuple(map(passwords.conceal, workload.describe(data)))
        store.problems[label] = replace(store.problems[label], notes=notes + problem.start.notes)
        for note in notes:
            say(f"{label}: {note}")
    return {s.key: by_problem.get(s.problem) or by_optimizer[s.optimizer] for s in todo}


def _sized(problem: TrialProblem, executor: Executor) -> Payload:
    """A problem's payload without data. A workload does without its GPU where there is none."""
    gpus = problem.workload.resources()[1] if problem.gpus is None else problem.gpus
    folder = problem.folder if problem.roots or problem.isolated else None
    payload = Payload(None, problem.source, problem.identity["code"], problem.cpus, gpus, folder)
    payload = replace(payload, scripts=problem.scripts)
    choices = [payload, replace(payload, gpus=0)] if problem.gpus is None else [payload]
    return executor.place(choices, problem.label)
