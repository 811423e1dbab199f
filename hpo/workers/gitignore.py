"""Which files git ignores. Where git cannot be asked, the .gitignore files are read."""

import os
import subprocess
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

# A git hook that starts a run has these set for its own repository.
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitIgnore:
    """Tells whether a path is ignored, as `path in GitIgnore()`. It reads each folder once."""

    def __init__(self) -> None:
        self._not_ignored = cache(_not_ignored)
        self._repository = cache(_repository)
        self._rules = cache(_rules)
        self._ignored_by_rules = cache(self._follow_rules)
        self._home = Path(os.path.realpath(os.path.expanduser("~")))

    def __contains__(self, path: Path) -> bool:
        """`path` is absolute, and has no link above its last part."""
        repository = self._repository(path.parent)
        if repository and (allowed := self._not_ignored(repository)) is not None:
            return path.relative_to(repository).as_posix() not in allowed
        return self._ignored_by_rules(path)

    def _follow_rules(self, path: Path) -> bool:
        """The nearest .gitignore with a matching line decides, unless a folder above is ignored."""
        repository = self._repository(path.parent)
        # Without a repository, a .gitignore in the home folder is about other things.
        if path == path.parent or (not repository and self._home.is_relative_to(path.parent)):
            return False
        if path.parent != repository and self._ignored_by_rules(path.parent):
            return True
        ending = "/" if path.is_dir() and not path.is_symlink() else ""
        for folder in path.parents:
            if not repository and self._home.is_relative_to(folder):
                break
            name = path.relative_to(folder).as_posix() + ending
            if (ignored := self._rules(folder).check_file(name).include) is not None:
                return ignored
            if folder == repository:
                break
        return False


def _repository(folder: Path) -> Path | None:
    """The top of the working tree that holds a folder."""
    return next((top for top in (folder, *folder.parents) if os.path.exists(top / ".git")), None)


def _not_ignored(repository: Path) -> set[str] | None:
    """The files that git tracks or would add, and their folders. None if git gives no answer."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    environment = {k: v for k, v in os.environ.items() if k not in _OTHER_REPOSITORY}
    try:
        listing = subprocess.run(
            command, cwd=repository, env=environment, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):  # also for another user's repository
        return None
    found: set[str] = set()
    for line in os.fsdecode(listing.stdout).split("\0"):
        name = line.rstrip("/")
        while name and name not in found:
            found.add(name)
            name = name.rpartition("/")[0]
    return found


def _rules(folder: Path) -> GitIgnoreSpec:
    lines = []
    for file in (folder / ".git/info/exclude", folder / ".gitignore"):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            lines += file.read_text("utf-8-sig", errors="surrogateescape").splitlines()
    return GitIgnoreSpec.from_lines(filter(_is_valid, lines))


def _is_valid(line: str) -> bool:
    """Git passes over a malformed line, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
