"""Adding the files that a run's trials open to the evidence, and stopping if one changes."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from hpo.errors import HpoError
from hpo.experiment.problems import TrialProblem
from hpo.running import inventory
from hpo.store.evidence import Evidence
from hpo.store.folder import Store
from hpo.usercode import fingerprint, reads


class UsedFiles:
    """Follows one problem through one run."""

    def __init__(self, problem: TrialProblem, evidence: Evidence) -> None:
        self._problem, self.evidence = problem, evidence
        self.unsaved = False
        self._stamps: dict[str, str] = {}

    def note(self, touched: reads.Touched, kept: Path | None = None) -> None:
        """Take in what a job opened. The folder `kept` has what it wrote."""
        evidence, problem = self.evidence, self._problem
        if problem.files or not touched:
            return
        before = len(evidence.read), len(evidence.written), evidence.launches
        for name, use in touched.items():
            name = name.removeprefix(f"{problem.folder}/")
            if name == reads.LAUNCHED:
                evidence.launches = True
            elif name in evidence.written or (use.startswith("copy") and name in evidence.read):
                continue
            elif use == "written" or (kept and use == "copy" and (kept / name).exists()):
                self._written(name)
            elif not any(map(Path(name).is_relative_to, problem.shared)):
                with suppress(OSError):  # it lies on another node
                    self._read(name, use != "original")
        self.unsaved |= before != (len(evidence.read), len(evidence.written), evidence.launches)

    def note_loading(self, touched: reads.Touched) -> None:
        """Take in what the driver opened for the problem, from its own working directory."""
        self.note({name and os.path.abspath(name): use for name, use in touched.items()})

    def _written(self, name: str) -> None:
        evidence = self.evidence
        known = name in evidence.files or not self._problem.isolated
        # Writing to a copy leaves the user's file what other trials have read.
        in_copy = self._problem.isolated and not os.path.isabs(name)
        if (
            known
            and not (in_copy and name in evidence.read)
            and len(evidence.written) < inventory.MAX_FILES
        ):
            evidence.written.add(name)
            evidence.read.discard(name)

    def _read(self, name: str, copied: bool) -> None:
        evidence, path = self.evidence, self._problem.folder / name
        if self._stamps.get(name) == (stamp := inventory.stamp(path)):
            return
        if name in evidence.read:
            if fingerprint.of_data(path) != evidence.files.get(name):
                raise HpoError(
                    f"{name} changed while {self._problem.label} was reading it, so the run "
                    "stops. If that file is not data, list what is under `files`"
                )
        elif evidence.taken < path.stat().st_mtime <= time.time():
            # Compiled code writes unseen. If the trial read a copy, the user has edited the file.
            if not copied or name not in evidence.files:
                return
        elif len(evidence.read) < inventory.MAX_FILES:
            inventory.add(self._problem.folder, name, evidence)
        else:
            return
        evidence.read.add(name)
        self._stamps[name] = stamp


def save_evidence(store: Store, all_used: Collection[UsedFiles]) -> None:
    """Write the store's evidence if trials have added to it."""
    if any(used.unsaved for used in all_used):
        store.save_evidence()
        for used in all_used:
            used.unsaved = False
