"""Read a compose file, and put values in the place of its variables."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from sandlot.errors import InvalidRequestError

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_VARIABLE = re.compile(rf"\$(?:\$|({_NAME})|\{{({_NAME})(?:(:?)([-+?])((?:[^{{}}]|\{{[^{{}}]*\}})*))?\}})")


class _TextLoader(yaml.SafeLoader):
    """Keeps values as they were written. YAML 1.1 would read 12:30 as 750, 010 as 8 and `off` as false."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read(path: Path, variables: Mapping[str, str]) -> Any:
    """`variables` come before this process's, and those before the `.env` beside the file."""
    try:
        document = yaml.load(path.read_bytes(), _TextLoader)
        beside = path.with_name(".env")
        return _filled(document, {**(read_env_file(beside) if beside.is_file() else {}), **os.environ, **variables})
    except OSError as error:
        raise InvalidRequestError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InvalidRequestError(f"{path}: {error}") from None


def read_env_file(path: Path) -> dict[str, str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return {name: value for name, value in dotenv_values(stream=file).items() if value is not None}
    except UnicodeDecodeError:
        raise InvalidRequestError(f"{path} is not UTF-8. Save it as UTF-8.") from None


def _filled(value: Any, variables: Mapping[str, str]) -> Any:
    match value:
        case str():
            return _VARIABLE.sub(lambda found: _value_of(found, variables), value)
        case list():
            return [_filled(each, variables) for each in value]
        case dict():
            return {key: _filled(each, variables) for key, each in value.items()}
    return value


def _value_of(found: re.Match[str], variables: Mapping[str, str]) -> str:
    bare, braced, colon, operator, other = found.groups()
    if not (name := bare or braced):
        return "$"
    value = variables.get(name, "")
    is_set = bool(value) if colon else name in variables
    if operator == "?" and not is_set:
        raise ValueError(f"the variable {name} is not set. {other}".strip())
    if operator == ("+" if is_set else "-"):
        return str(_filled(other, variables))
    return value
