"""Continuing stored studies with a larger budget, or for a longer time."""

from dataclasses import replace

from hpo.experiment.file import Experiment
from hpo.records import Study


def continued(wanted: Study, stored: Study, experiment: Experiment) -> tuple[Study, Study]:
    """Both studies in the form in which they are equal if they differ only by having grown.

    An optimizer with a schedule keeps the settings of the budget that it planned for, and its
    identity lists the budgets from which it was extended.
    """
    method, extended = experiment.methods[wanted.optimizer], stored.extended_from
    limits: dict[str, object] = {}
    if wanted.budget > stored.budget:
        limits["budget"] = wanted.budget
        if extended or method.has_schedule(stored.budget, wanted.budget):
            limits["extended"] = extended = [*extended, stored.budget]
    longer = wanted.seconds and stored.seconds and wanted.seconds > stored.seconds
    if longer and not method.has_generations(stored.budget):
        limits["time"] = wanted.seconds
    if extended:
        planned = experiment.optimizer_identity(wanted, extended[0])
        wanted = replace(wanted, identity={**wanted.identity, **planned, "extended": extended})
    return wanted, replace(stored, identity={**stored.identity, **limits})
