"""The options that commands share, gathered into one `Request`."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from dataclasses import replace as replace_fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gatescope.data import ImportOptions, Signal
from gatescope.data.options import SignalShape
from gatescope.edits.settings import Settings, StateMode
from gatescope.errors import EditError, WriteError
from gatescope_app.models.session import Session, open_session
from gatescope_app.models.workspace import Sources, Workspace, replace
from gatescope_app.models.workspace_file import is_workspace, read_workspace, verify_files

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_DATA, _ARITHMETIC, _IMPORT = "Data", "Arithmetic", "Reading the input"
_Runtime = Literal["litert", "tflm", "nnapi", "armnn"]
_Precision = Literal["shipped", "float32", "float16", "hybrid", "int8", "int16x8", "simulated"]
_MODEL_HELP = "A model file, an operator description or a .gatescope workspace."


def _option(kind: Any, flag: str, panel: str, meaning: str, **more: Any) -> Any:
    return Annotated[kind | None, typer.Option(flag, help=meaning, rich_help_panel=panel, **more)]


_SHARED = {
    "data": _option(Path, "--input", _DATA, "The model's own input: a file or a folder."),
    "labels": _option(Path, "--labels", _DATA, "The class of each sequence."),
    "generate": _option(
        SignalShape, "--generate", _DATA, "A generated signal in place of --input."
    ),
    "steps": _option(int, "--steps", _DATA, "The generated signal's length.", min=1),
    "state": _option(StateMode, "--state", _DATA, "Between calls. Default: carry if streaming."),
    "reference": _option(Path, "--reference", _DATA, "The float source to measure against."),
    "runtime": _option(_Runtime, "--runtime", _ARITHMETIC, "Default: the format's own."),
    "precision": _option(_Precision, "--precision", _ARITHMETIC, "Default: shipped."),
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


@dataclass(frozen=True)
class Request:
    """What the shared options ask for. None is an option that was not given."""

    model: Path | None
    imports: Mapping[str, Any]  # the given fields of `ImportOptions`
    data: Path | None
    labels: Path | None
    generate: SignalShape | None
    steps: int | None
    state: StateMode | None
    reference: Path | None
    runtime: _Runtime | None
    precision: _Precision | None
    edits: Sequence[str] | None
    assume: Sequence[str] | None

    def applied_to(self, base: Workspace) -> Workspace:
        """`base` with the given options laid over it."""
        sources = base.sources
        given = {name: getattr(self, name) for name in ("data", "labels", "state", "reference")}
        sources = replace(
            sources,
            options=replace_fields(sources.options, **self.imports),
            assumptions={**sources.assumptions, **_pairs(self.assume)},
            **{name: value for name, value in given.items() if value is not None},
        )
        if self.data is not None and (self.generate or self.steps):
            raise EditError("--input", "cannot be combined with --generate or --steps")
        if self.generate or self.steps:
            signal = Signal(self.generate or "sine", self.steps)
            sources = replace(sources, data=None, labels=None, signal=signal)
        settings = Settings(
            self.runtime or base.settings.runtime,
            self.precision or base.settings.precision,
            {**base.settings.edits, **_pairs(self.edits)},
        )
        return replace(base, sources=sources, settings=settings)

    def workspace(self) -> Workspace:
        """The model, or the saved workspace, with the given options."""
        if self.model is not None and is_workspace(self.model):
            return self.applied_to(verify_files(read_workspace(self.model), self.model))
        return self.applied_to(Workspace(Sources(model=self.model)))

    def open(self) -> tuple[Session, Settings]:
        """Read the files and check the edits."""
        workspace = self.workspace()
        session = open_session(workspace.sources)
        return session, session.experiment.checked(workspace.settings)


def refuse_overwriting(out: Path, session: Session) -> None:
    """An output must not take the place of a file that the command reads."""
    sources = session.sources
    for source in (sources.model, sources.data, sources.labels, sources.reference):
        if source is not None and out.exists() and out.samefile(source):
            raise WriteError(f"{out}: this is one of the command's inputs; choose another name")


def _pairs(texts: Sequence[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise EditError(text, "needs a value, as in KEY=VALUE")
        pairs[key.strip()] = value.strip()
    return pairs


def _import_options() -> Iterator[tuple[str, Any]]:
    for option in fields(ImportOptions):
        kind = str if option.name == "columns" else option.type
        flag = f"--{option.name.replace('_', '-')}"
        yield option.name, _option(kind, flag, _IMPORT, option.metadata["help"])


def with_request(
    model_required: bool = True,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options; they reach it as its first argument, a `Request`."""

    def parameter(name: str, annotation: Any, default: object = None) -> inspect.Parameter:
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, kind, default=default, annotation=annotation)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        imports = dict(_import_options())

        @wraps(command)
        def gathered(model: Path | None, **given: Any) -> None:
            chosen = {name: value for name in imports if (value := given.pop(name)) is not None}
            if "columns" in chosen:
                chosen["columns"] = tuple(part.strip() for part in chosen["columns"].split(","))
            command(Request(model, chosen, **{name: given.pop(name) for name in _SHARED}), **given)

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
