"""Which of the user's files go to a cluster, and why the others stay at home."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path

from rich.filesize import decimal

from hpo.errors import InputError
from hpo.store.manifest import MANIFEST
from hpo.text import count, listed
from hpo.usercode.fingerprint import CLUTTER, MARKERS
from hpo.workers.gitignore import GitIgnore

MAX_BYTES = 512 * 2**20
MAX_FILES = 100_000

# Why something stays at home. The run names what it holds back for the first three.
KEY = "looks like a key file"
LINK = "is a link to another folder"
IGNORED = "is ignored by git"
HIDDEN = "is hidden"
FOREIGN = "is an environment, a cache or results"
UNREADABLE = "cannot be read"
UNLISTED = "is not among the `files`"

_KEY_NAMES = """
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    *.keytab *.env kubeconfig auth_token credentials *credentials.json *credentials.csv
    credentials.y*ml secrets.json secrets.toml secrets.y*ml client_secret*.json kaggle.json
"""
_KEY_NAME = re.compile("|".join(map(translate, _KEY_NAMES.split())), re.IGNORECASE)
_KEY_TEXT = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")  # also within a cloud account's JSON
_KEY_BYTES = 2**15  # no key file is larger
_MLFLOW_STORE = ("mlflow.db", "mlartifacts")


@dataclass
class Selection:
    sent: dict[Path, int] = field(default_factory=dict)
    """The size of each file that goes."""
    held_back: dict[Path, str] = field(default_factory=dict)
    """The reason for each file or folder that stays."""

    def describe(self, folder: Path) -> str:
        """What goes and what stays, with names as seen from `folder`."""

        def names(paths: Iterable[Path]) -> str:
            nearest = sorted(paths, key=lambda path: (len(path.parts), path))
            return listed([os.path.relpath(path, folder) for path in nearest])

        size = decimal(sum(self.sent.values()))
        lines = [f"Sending {count(len(self.sent), 'file')} ({size}) from {folder} to the cluster"]
        lines[0] += f": {names(self.sent)}." if self.sent else "."
        for reason in (KEY, LINK, IGNORED):
            if held := [path for path, own in self.held_back.items() if own == reason]:
                lines.append(f"  Held back unless `files` lists it, as it {reason}: {names(held)}.")
        return "\n".join(lines)


def select(
    code: Sequence[Path],
    folders: Sequence[Path],
    named: Sequence[Path],
    package: Path | None = None,
) -> Selection:
    """The `code` and what is `named` or, if nothing is, the harmless files of the code's `folders`.

    A named folder goes with the files that git ignores, unless it holds one of the `folders`.
    The code's `package` goes in any case, by the same rules as they.
    """
    walk = _Walk([*folders, *named, *([package] if package else [])])
    for file in [*code, *_compiled_modules(code)]:
        walk.send(file)
    for place in named or folders:
        walk.add(place, with_ignored=not any(folder.is_relative_to(place) for folder in folders))
    if package:
        walk.add(package, with_ignored=False)
    return walk.finish(folders)


class _Walk:
    """A selection in the making. A link is followed only if it leads into one of the `places`."""

    def __init__(self, places: Sequence[Path]) -> None:
        self._places = [place.resolve() for place in places]
        self._selection, self._size, self._ignored = Selection(), 0, GitIgnore()
        self._walked: set[Path] = set()

    def send(self, file: Path) -> None:
        sent = self._selection.sent
        if file not in sent:
            sent[file] = file.stat().st_size
            self._size += sent[file]
        if self._size > MAX_BYTES or len(sent) > MAX_FILES:
            raise InputError(
                f"with {file}, the files are past the limit of {MAX_BYTES >> 20} MiB and "
                f"{MAX_FILES:,} that can be sent to workers. List what the code needs under `files`"
            )

    def add(self, place: Path, with_ignored: bool, above: tuple[Path, ...] = ()) -> None:
        """Send a file, or what may go of a folder."""
        if place.is_file():
            self.send(place)
        elif (real := place.resolve()) in above:  # links that form a circle
            self._selection.held_back[place] = LINK
        elif place.is_dir():
            self._walked.add(place)
            for name in sorted(os.listdir(place)):
                if reason := self._reason(real / name, with_ignored):
                    self._selection.held_back[place / name] = reason
                else:
                    self.add(place / name, with_ignored, (*above, real))

    def finish(self, folders: Sequence[Path]) -> Selection:
        """The selection, with a reason for all else that lies in the `folders`."""
        sent, reasons = self._selection.sent, self._selection.held_back
        entered = {*folders, *self._walked, *(folder for file in sent for folder in file.parents)}
        held_back = {p: why for p, why in reasons.items() if p not in sent and p not in entered}
        for folder in sorted(entered):
            if any(map(folder.is_relative_to, folders)):
                # A folder that is held back may have been entered for the code in it.
                above = (reasons[place] for place in (folder, *folder.parents) if place in reasons)
                reason = next(above, UNLISTED)
                for entry in sorted({*folder.iterdir()} - entered - sent.keys()):
                    held_back.setdefault(entry, reason)
        return Selection(sent, held_back)

    def _reason(self, path: Path, with_ignored: bool) -> str | None:
        """Why a folder's entry stays at home, or None if it goes."""
        if path.name.startswith("."):
            return HIDDEN
        if path.is_symlink():
            return self._reason_for_link(path, with_ignored)
        if not os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0)):
            return UNREADABLE
        if _is_foreign(path):
            return FOREIGN
        if path.is_file() and _is_key(path):
            return KEY
        if path.is_dir() and not os.listdir(path):  # git knows nothing of empty folders
            return None
        return IGNORED if not with_ignored and path in self._ignored else None

    def _reason_for_link(self, link: Path, with_ignored: bool) -> str | None:
        """A link stays if it is ignored itself, or if what it leads to stays."""
        target = Path(os.path.realpath(link))
        within = [place for place in self._places if target.is_relative_to(place)]
        if not within or target.is_symlink():
            return LINK
        if not with_ignored and link in self._ignored:
            return IGNORED
        place = max(within, key=lambda place: len(place.parts))
        steps = [step for step in (target, *target.parents) if place in step.parents]
        return next(filter(None, (self._reason(step, with_ignored) for step in steps)), None)


def _is_foreign(path: Path) -> bool:
    if path.name in CLUTTER or path.name.startswith(_MLFLOW_STORE):
        return True
    if not path.is_dir():
        return False
    holds_results = path.name == "results" and any(path.glob(f"*/{MANIFEST}"))
    return holds_results or any((path / marker).exists() for marker in MARKERS)


def _is_key(file: Path) -> bool:
    if _KEY_NAME.match(file.name):
        return True
    return file.stat().st_size <= _KEY_BYTES and bool(_KEY_TEXT.search(file.read_bytes()))


def _compiled_modules(code: Sequence[Path]) -> list[Path]:
    """The extension modules beside the code that it names. Git usually ignores them."""
    built = [file for folder in {file.parent for file in code} for file in folder.glob("*.so")]
    if not built:
        return []
    words = {word for file in code for word in re.findall(rb"\w+", file.read_bytes())}
    return sorted(file for file in built if os.fsencode(file.name.partition(".")[0]) in words)
