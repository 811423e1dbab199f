"""Any program as an objective. It runs once for each trial, and prints its results."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from hpo.errors import InputError, unknown
from hpo.usercode import fingerprint
from hpo.usercode.loading import Source
from hpo.workload import Context, Params, Workload

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}\s\"':,]+)\}")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|inf|nan)"
_PAIR = re.compile(rf"([A-Za-z_][\w./@-]*) *= *({_NUMBER})(?![\w:/-]|[.,]\d)", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_SHELL_WORDS = re.compile(r"[|&;]{1,2}|\d?[<>].*")
_STEPS = ("step", "epoch")
_SCRIPTS = (".sh", ".R", ".r", ".jl", ".m", ".js", ".lua", ".pl", ".rb", ".jar")


class CommandFailed(Exception):
    """A command ended with an error, or without printing its metric."""


@dataclass(frozen=True)
class Command(Workload):
    """A program and its arguments, in which `{name}` stands for a parameter. No shell is used."""

    words: tuple[str, ...]
    metric: str

    @classmethod
    def of(cls, command: str | list[str], metric: str) -> "Command":
        try:
            words = shlex.split(command) if isinstance(command, str) else command
        except ValueError as error:
            raise InputError(str(error).lower()) from None
        if not words:
            raise InputError("is empty")
        if isinstance(command, str):
            bare = shlex.split(command, posix=False)  # with their quotes
            if shell := [w for w in bare if _SHELL_WORDS.fullmatch(w)] or re.findall(
                r"^\w+=", command
            ):
                raise InputError(
                    f"{shell[0]!r} needs a shell, and a command runs without one. "
                    "Put it into a script, and give that the parameters as arguments"
                )
        return cls(tuple(words), metric)

    def check(self, parameters: Collection[str], folder: Path) -> None:
        """Refuse a missing program, a stray placeholder, and a parameter that is not passed."""
        used = {
            found[1] for word in self.words for found in _PLACEHOLDER.finditer(word) if found[1]
        }
        if stray := sorted(used - {*parameters, "seed"}):
            raise unknown("parameter", stray[0], parameters)
        if unused := [name for name in parameters if name not in used]:
            raise InputError(
                f"it never gets the parameter {unused[0]!r}. Add {{{unused[0]}}} to it"
            )
        program = self.words[0]
        if not shutil.which(folder / program if os.sep in program else program, path=_path()):
            raise InputError(f"{program} is not a program that can be run here")

    def code(self, folder: Path) -> dict[str, str]:
        """The hashes of the files that it names, and of what the Python files among them import."""
        hashes: dict[str, str] = {}
        for before, word in zip(("", *self.words), self.words, strict=False):
            name = f"{word.replace('.', '/')}.py" if before == "-m" else word.rpartition("=")[2]
            if os.path.isfile(folder / name) and not os.path.isabs(name):
                if name.endswith(".py"):
                    hashes |= fingerprint.of_code(Source.parse(f"{name}:main", folder))
                elif not before.startswith("-"):  # the value of a flag may be an output
                    hashes[name] = fingerprint.of_data(folder / name)
        return hashes

    def files(self, folder: Path) -> tuple[Path, ...]:
        """The scripts that it names, and what the Python files among them import."""
        found: list[Path] = []
        for before, word in zip(("", *self.words), self.words, strict=False):
            stem = word.replace(".", "/")
            for name in [f"{stem}.py", f"{stem}/__main__.py"] if before == "-m" else [word]:
                path = Path(os.path.normpath(folder / name))
                if os.path.isabs(name) or not os.path.isfile(path):
                    continue
                if name.endswith(".py"):
                    found += [path, *fingerprint.code_files(Source.parse(f"{name}:main", folder))]
                elif not before or path.suffix in _SCRIPTS:
                    found.append(path)
        return tuple(found)

    def space(self) -> dict[str, Any]:
        return {}

    def evaluate(self, data: Any, params: Params, context: Context) -> Any:
        """The last value that the program printed for each name. Each of `metric` is a report."""
        printed: dict[str, Any] = {}
        step, last_line = -1, ""
        with subprocess.Popen(
            self.arguments({"seed": context.seed, **params}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PATH": _path(), "PYTHONUNBUFFERED": "1"},
            errors="replace",
            process_group=0,
        ) as process:
            threading.Thread(target=_kill_what_is_left, args=[process], daemon=True).start()
            try:
                for line in process.stdout or ():
                    sys.stdout.write(line)
                    last_line = line.strip() or last_line
                    printed |= (found := named_values(line))
                    if isinstance(value := found.get(self.metric), int | float):
                        named = [found[name] for name in _STEPS if type(found.get(name)) is int]
                        step = max(named[0] if named else 1, step + 1)
                        context.report(step, value)
            except BaseException:
                _kill(process)
                raise
        if process.returncode:
            raise CommandFailed(f"exit status {process.returncode}, after: {last_line}")
        if self.metric not in printed:
            raise CommandFailed(
                f"it printed no line such as {self.metric}=0.5, and no JSON with it"
            )
        return printed

    def arguments(self, params: Params) -> list[str]:
        """The words with the values filled in. An inactive parameter goes, and its flag with it."""

        def fill(found: re.Match[str]) -> str:
            value = params[found[1]] if found[1] else found[0][0]
            if isinstance(value, float) and value < 0:  # argparse takes -3e-05 for a flag
                return format(Decimal(repr(value)), "f")
            return json.dumps(value) if isinstance(value, list | dict) else str(value)

        arguments: list[str] = []
        for before, word in zip(("", *self.words), self.words, strict=False):
            with suppress(KeyError):
                arguments.append(_PLACEHOLDER.sub(fill, word))
                continue
            if _PLACEHOLDER.fullmatch(word) and re.fullmatch(r"--?[A-Za-z][\w.-]*", before):
                arguments.pop()
        return arguments


def named_values(line: str) -> dict[str, Any]:
    """The entries of a line that is a JSON object, or else its pairs of the form name=number."""
    line = _COLOUR.sub("", line).strip()
    if line.startswith("{"):
        with suppress(ValueError):
            return dict(json.loads(line))
    return {
        name: int(text) if text.lstrip("+-").isdigit() else float(text)
        for name, text in _PAIR.findall(line)
    }


def _kill_what_is_left(process: "subprocess.Popen[str]") -> None:
    """End the children that a program leaves behind, which would keep its output open."""
    process.wait()
    _kill(process)


def _kill(process: "subprocess.Popen[str]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _path() -> str:
    """The search path for programs, on which `python` is the one that runs hpo."""
    return os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
