"""Reading the YAML files that users write: experiments and search spaces."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from hpo.errors import InputError, at

MAX_BYTES = 1_000_000
MAX_VALUES = 500_000
# Text copied from a web page has no-break spaces where YAML needs plain ones.
_PASTED_SPACES = re.compile(rb"(?m)^(?:[ -]|\xc2\xa0)+|[:,]\xc2\xa0")
_WITH_SETTINGS = re.compile(r"(.+?) *\(([^()]*)\)")
_HINTS = {"\t": "indent with spaces, not tabs", "`": "remove the lines of ``` around the text"}


class _Constructor(SafeConstructor):
    """YAML 1.2's core schema has no dates: `name: 2027-01-02` is text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_mapping(path: Path) -> dict[Any, Any]:
    """The file's top-level mapping, as YAML 1.2, where `1e-4` is a number and `off` is text."""
    if not path.is_file():
        raise InputError("is not a file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"is larger than the limit of {MAX_BYTES:,} bytes")
    return _parse(path.read_bytes())


def _parse(text: bytes) -> dict[Any, Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        content = yaml.load(_PASTED_SPACES.sub(_plain_spaces, text))
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        hint = next((f" ({v})" for k, v in _HINTS.items() if repr(k) in str(error.problem)), "")
        raise InputError(f"line {mark.line + 1}: {error.problem}{hint}") from None
    except YAMLError as error:
        raise InputError(f"is not UTF-8 text: {' '.join(str(error).split())}") from None
    except ValueError as error:
        raise InputError(f"holds a malformed number: {error}") from None
    except RecursionError:
        raise InputError("is nested too deeply") from None
    if not isinstance(content, dict):
        raise InputError("should hold lines of the form `key: value`")
    _check_size(content)
    return content


def _plain_spaces(found: re.Match[bytes]) -> bytes:
    return found[0].replace(b"\xc2\xa0", b" ")


def _check_size(content: Any) -> None:
    # Aliases let a small file stand for a huge or endless structure.
    values = [content]
    for value in values:
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > MAX_VALUES:
            raise InputError(f"holds more than the limit of {MAX_VALUES:,} values")


def with_settings(entry: Any) -> dict[str, Any]:
    """A mapping with `name`, from such a mapping, a name, or what results show: "dbo(size=10)"."""
    if isinstance(entry, Mapping):
        return dict(entry)
    if not (found := isinstance(entry, str) and _WITH_SETTINGS.fullmatch(entry)):
        if isinstance(entry, str) and entry.count("(") != entry.count(")"):
            raise InputError(f"{entry!r} lacks a bracket. Within [...], put it in quotes")
        return {"name": entry}
    if not all("=" in part for part in found[2].split(",")):
        raise InputError(f"write settings as in dbo(size=10, guided=true); got {entry!r}")
    with at(entry):
        return _parse(f"{{{found[2].replace('=', ': ')}}}".encode()) | {"name": found[1]}
