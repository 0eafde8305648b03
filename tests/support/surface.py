"""The public names, arguments, flags and JSON keys of the Gatescope that is imported."""

import dataclasses
import inspect
import os
import re
from unittest import mock

import gatescope
from tests.support.cli import run_cli

_NAMED_BY_THE_USER = ("edits", "fix")


def arguments(function):
    """Each parameter as [name, kind, default]."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def attributes(kind):
    """The public attributes of a class, with the arguments of those that are functions."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    found = {field.name: None for field in fields}
    for name, member in vars(kind).items():
        if not name.startswith("_") and name not in found:
            found[name] = arguments(member) if inspect.isfunction(member) else None
    return found


def names():
    """What `gatescope.__all__` holds: a function's arguments, or a class's attributes."""
    public = {name: getattr(gatescope, name) for name in gatescope.__all__}
    return {
        name: attributes(value) if inspect.isclass(value) else arguments(value)
        for name, value in public.items()
    }


def flags(command):
    """The flags that a command's help lists, and their choices as "--runtime=tflm"."""
    with mock.patch.dict(os.environ, COLUMNS="400"):
        text = run_cli(command, "--help").stdout
    found = set()
    for names, choices in re.findall(r"(?m)^\W+?((?:--[\w-]+ +)+)(?:\W([\w-]+\|[\w|-]+))?", text):
        found |= {*names.split(), *(f"{names.strip()}={c}" for c in choices.split("|") if c)}
    return found


def json_keys(value, above=""):
    """Every key at any depth, as in "findings.place.step"."""
    if isinstance(value, list):
        return {key for entry in value for key in json_keys(entry, above)}
    if not isinstance(value, dict):
        return set()
    inner = (json_keys(v, f"{above}{k}.") for k, v in value.items() if k not in _NAMED_BY_THE_USER)
    return {above + key for key in value}.union(*inner)
