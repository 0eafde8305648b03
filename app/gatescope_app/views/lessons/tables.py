"""Between a file's tables and typed values, saying where a table is wrong."""

import dataclasses
import difflib
import re
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from gatescope.api.workspace_file import path_locator, stored_path
from gatescope_app.views.lessons.lesson import KeyPath

_RECORDS = inspect.StructType | inspect.DataclassType
#: msgspec's names for types, and TOML's.
_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


class TableError(Exception):
    def __init__(self, at: KeyPath, reason: str) -> None:
        super().__init__(reason)
        self.at, self.reason = at, reason


def require_known(name: str, known: Collection[str], what: str, at: KeyPath) -> None:
    if name not in known:
        close = difflib.get_close_matches(name[:100], known, 1)
        listed = f"; there are {', '.join(known)}" if 0 < len(known) <= 25 else ""
        hint = f"; did you mean '{close[0]}'?" if close else listed
        raise TableError(at, f"there is no {what} '{name[:100]}'{hint}")


def typed(value: object, kind: Any, at: KeyPath, folder: Path = Path()) -> Any:
    """The value as this type, with its paths taken from `folder`. No key may be left over."""
    _check_keys(value, _info(kind), at)
    try:
        return msgspec.convert(value, kind, dec_hook=path_locator(folder))
    except msgspec.ValidationError as error:
        reason, _, where = (
            str(error).rpartition(" - at `$") if "`$" in str(error) else (error, 0, "")
        )
        inner = re.findall(r"\.(\w+)|\[(\d+)\]", where.partition("[...]")[0])
        at = (*at, *(key or int(index) for key, index in inner))
        name = next((key for key in reversed(at) if isinstance(key, str)), "the lesson")
        raise TableError(at, f"{name}: {_in_words(str(reason))}") from error


def table_of(value: Any, folder: Path) -> Any:
    """The reverse of `typed`. Fields that have their usual values are left out."""
    if isinstance(value, msgspec.Struct) or dataclasses.is_dataclass(value):
        kind: Any = type(value)
        fields = _info(kind).fields
        pairs = ((field, getattr(value, field.name)) for field in fields)
        return {f.encode_name: table_of(v, folder) for f, v in pairs if v != _default(f)}
    if isinstance(value, Mapping):
        return {key: table_of(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [table_of(item, folder) for item in value]
    return stored_path(value, folder) if isinstance(value, Path) else value


def keys_of(kind: type) -> list[str]:
    return [field.encode_name for field in _info(kind).fields]


@cache
def _info(kind: Any) -> Any:
    return inspect.type_info(kind)


def _default(field: inspect.Field) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def _check_keys(value: object, info: Any, at: KeyPath) -> None:
    """A workspace's parts pass over keys that they do not know, which here would hide a slip."""
    if isinstance(info, inspect.UnionType):
        for member in info.types:
            _check_keys(value, member, at)
    elif isinstance(info, _RECORDS) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in info.fields}
        for key, item in value.items():
            require_known(key, fields, "key", (*at, key))
            _check_keys(item, fields[key], (*at, key))
    elif isinstance(info, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            _check_keys(item, info.value_type, (*at, key))
    elif isinstance(info, inspect.VarTupleType) and isinstance(value, list):
        for index, item in enumerate(value):
            _check_keys(item, info.item_type, (*at, index))


def _in_words(reason: str) -> str:
    def words(found: re.Match[str]) -> str:
        names = (name for name in found[1].split(" | ") if name != "null")
        return " or ".join(_TYPE_WORDS.get(name, name) for name in names)

    if missing := re.fullmatch(r"Object missing required field `(\w+)`", reason):
        return f"'{missing[1]}' is missing"
    if wrong := re.fullmatch(r"Invalid enum value (.*)", reason, re.DOTALL):
        return f"{wrong[1][:100]} is not one of its choices"
    reason = re.sub(r"`([\w |]+)`", words, reason)
    reason = reason.replace("<=", "at most").replace(">=", "at least")
    return reason[:1].lower() + reason[1:]
