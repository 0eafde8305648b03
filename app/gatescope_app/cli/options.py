"""The options that commands share, gathered into the engine's `Arguments`."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gatescope.api.arguments import Arguments, Input, checked_classes, checked_options
from gatescope.api.session import Session
from gatescope.data import ImportOptions
from gatescope.data.options import SignalShape, flag
from gatescope.edits.settings import PRECISION_CHOICES, StateMode
from gatescope.errors import EditError
from gatescope.layers import TARGETS

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_FIRST, _DATA, _ARITHMETIC = "Start with these", "Other input", "Edits and assumptions"
_TASK = "The task: classes and targets"
#: The help's panel for each group of `ImportOptions`, in the help's order.
_PANELS = {
    "scaling": "Scaling",
    "windows": "Windows",
    "targets": _TASK,
    "table": "Tables",
    **dict.fromkeys(("arrays", "raw"), "Arrays"),
    "audio": "Audio",
    **dict.fromkeys(("spectrum", "mel", "mfcc"), "Audio: spectra, log-mel and MFCC"),
    "text": "Text",
}
TargetChoice: Any = Literal[TARGETS]
_Precision: Any = Literal[PRECISION_CHOICES]
_MODEL_HELP = "A model file, an operator description or a .gatescope workspace."


def _option(kind: Any, flag: str, panel: str, meaning: str, **more: Any) -> Any:
    return Annotated[kind | None, typer.Option(flag, help=meaning, rich_help_panel=panel, **more)]


_SHARED = {
    "input": _option(
        list[str],
        "--input",
        _FIRST,
        "The model's own input: a file or a folder. For several inputs, repeat it as NAME=FILE.",
        metavar="FILE",
    ),
    "labels": _option(Path, "--labels", _FIRST, "The class of each sequence or step."),
    "reference": _option(Path, "--reference", _FIRST, "The float source to measure against."),
    "precision": _option(
        _Precision, "--precision", _FIRST, "Default: shipped (quantize: portable)."
    ),
    "runtime": _option(TargetChoice, "--runtime", _FIRST, "Default: the format's own."),
    "classes": _option(
        str,
        "--classes",
        _TASK,
        "The classes' names in the order of the model's outputs, with commas, or a file of them.",
        metavar="A,B,C",
    ),
    "targets": _option(Path, "--targets", _TASK, "Regression targets, for each sequence or step."),
    "text": _option(str, "--text", _DATA, "A sentence in place of --input."),
    "generate": _option(
        SignalShape, "--generate", _DATA, "A generated signal in place of --input."
    ),
    "steps": _option(int, "--steps", _DATA, "The generated signal's length.", min=1),
    "state": _option(StateMode, "--state", _DATA, "Between calls. Default: carry if streaming."),
    "edits": _option(
        list[str], "--set", _ARITHMETIC, "One edit, as layer0.cifg=true.", metavar="KEY=VALUE"
    ),
    "assume": _option(
        list[str],
        "--assume",
        _ARITHMETIC,
        "Change what `info` lists as assumed.",
        metavar="KEY=VALUE",
    ),
}


def session_for(arguments: Arguments) -> Session:
    keywords = dict(vars(arguments))
    options = keywords.pop("options")
    return Session(**keywords, **options)


def _pairs(texts: Sequence[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise EditError(text, "needs a value, as in KEY=VALUE")
        pairs[key.strip()] = value.strip()
    return pairs


def _input(texts: Sequence[str] | None) -> Input | None:
    """One file, or files by input name. Several without a name go to the inputs in order."""
    if not texts:
        return None
    named = [text.partition("=") for text in texts if "=" in text and not os.access(text, os.F_OK)]
    plain = [text for text in texts if text.partition("=") not in named]
    if len(plain) == 1 and not named:
        return Path(plain[0])
    keys = [""] if len(plain) == 1 else [str(number + 1) for number in range(len(plain))]
    files: dict[str, Any] = dict(zip(keys, map(Path, plain), strict=True))
    for name, _, path in named:
        if files.setdefault(name, Path(path)) != Path(path):
            raise EditError("--input", f"'{name}' is given twice")
    return files


def _import_options() -> Iterator[tuple[str, Any]]:
    for group, panel in _PANELS.items():
        for option in fields(ImportOptions):
            if option.metadata["group"] == group:
                is_file = option.name.endswith(("scaler", "vocabulary"))
                kind = str if option.name.endswith(("columns", "scaler")) else option.type
                more = {"metavar": "FILE"} if is_file else {}
                meaning = option.metadata["help"]
                yield option.name, _option(kind, flag(option.name), panel, meaning, **more)


def with_arguments(
    model_required: bool = True,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options; they reach it as its first argument."""

    def parameter(name: str, annotation: Any, default: object = None) -> inspect.Parameter:
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, kind, default=default, annotation=annotation)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        imports = dict(_import_options())

        @wraps(command)
        def gathered(model: Path | None, **given: Any) -> None:
            options = checked_options({name: given.pop(name) for name in imports})
            shared = {name: given.pop(name) for name in _SHARED}
            shared |= {name: _pairs(shared[name]) for name in ("edits", "assume")}
            shared["input"] = _input(shared["input"])
            if shared["classes"] is not None:
                shared["classes"] = checked_classes(shared["classes"])
            command(Arguments(model, options=options, **shared), **given)

        model = Annotated[Path | None, typer.Argument(help=_MODEL_HELP, show_default=False)]
        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [
            parameter("model", model, inspect.Parameter.empty if model_required else None),
            *(parameter(p.name, p.annotation, p.default) for p in own),
            *(parameter(*pair) for pair in (_SHARED | imports).items()),
        ]
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {p.name: p.annotation for p in parameters}
        return gathered

    return decorate
