"""Finding the damage in a results folder before a run, so that the run makes it good."""

from collections.abc import Callable

from hpo.errors import Damaged
from hpo.store import journal, study_files, urls
from hpo.store.folder import Store
from hpo.text import count


def mend_files(store: Store, repair: bool, say: Callable[[str], None]) -> None:
    """Reopen each study with a damaged file. With `repair`, also cut off a damaged journal."""
    if repair and store.journal.exists() and (copy := journal.repair(store.journal)):
        say(f"The damaged part of {store.journal} is cut off. A whole copy is in {copy.name}.")
    for folder in sorted(store.folder.glob("studies/*")):
        if path := study_files.damaged(folder):
            say(f"{path} is damaged, and is made again when its study runs.")
            study_files.set_aside(folder)


def mend_trials(store: Store, repair: bool) -> None:
    """Refuse finished studies whose trials the storage has lost, or with `repair` reopen them."""
    lacking = []
    for study in store.studies:
        head = study_files.read_head(store.study_folder(study))
        if not head or not study_files.is_done(head) or store.problems[study.problem].benchmark:
            continue
        if store.count_finished(study) < head["counts"]["evaluations"]:
            lacking.append(study)
    if lacking and not repair:
        place = urls.without_password(store.storage_url) if store.storage_url else store.journal
        studies = count(len(lacking), "finished study", "finished studies")
        raise Damaged(f"{place} lacks trials of {studies}. {journal.REPAIR}")
    for study in lacking:
        store.reopen(study)
