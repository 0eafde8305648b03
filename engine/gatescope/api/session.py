"""A model with its input and settings, and the jobs that can be done on it.

Python programs, the commands and the window all work through this. Each job is a module in
`jobs`, imported when it is first asked for, since most of them load Numba.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from gatescope.api.arguments import (
    Arguments,
    Location,
    PrecisionName,
    checked,
    checked_answers,
    checked_classes,
    checked_input,
    checked_model,
    checked_names,
    checked_options,
    checked_path,
    with_opening_precision,
)
from gatescope.api.sources import InMemory, Loaded, Setup, Sources, read_sources
from gatescope.api.workspace_file import read_view
from gatescope.data.drawn import DrawnInput, Slate
from gatescope.data.fitting import located
from gatescope.data.labels import check_class_names
from gatescope.data.options import SignalShape
from gatescope.data.truth import AnswerForm
from gatescope.edits.settings import EditValue, Settings, StateMode
from gatescope.errors import DataError, WriteError
from gatescope.export.quantized.request import PortType, QuantizeRequest, WholePrecision
from gatescope.graph.model import Model
from gatescope.layers import Runtime
from gatescope.run.experiment import Experiment
from gatescope.util.files import check_destination
from gatescope.util.progress import Progress, silent

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gatescope.api.jobs.compare import CompareResult
    from gatescope.api.jobs.diagnose import DiagnoseResult
    from gatescope.api.jobs.export import ExportResult
    from gatescope.api.jobs.info import InfoResult
    from gatescope.api.jobs.quantize import QuantizeResult
    from gatescope.api.jobs.run import RunResult
    from gatescope.api.jobs.tune import TuneResult
    from gatescope.tuning import Trial


class Session:
    """A model with its input, its reference and its edits. No job changes it.

    `model` is a path, bytes, a `Model` or a workspace's path. `input` is a path, an array, a dict
    of arrays or paths by input name, or a list of sequences. The other arguments are the commands'
    options of the same names, and `options` are those for reading the input, such as `window=50`.
    """

    def __init__(
        self,
        model: Location | bytes | Model,
        input: Location | ArrayLike | Mapping[str, Any] | Sequence[ArrayLike] | None = None,
        labels: Location | ArrayLike | None = None,
        reference: Location | bytes | Model | None = None,
        *,
        runtime: Runtime | None = None,
        precision: PrecisionName | None = None,
        edits: Mapping[str, EditValue | None] | None = None,
        state: StateMode | None = None,
        assume: Mapping[str, str] | None = None,
        generate: SignalShape | None = None,
        steps: int | None = None,
        text: str | None = None,
        targets: Location | ArrayLike | None = None,
        classes: Location | Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        arguments = Arguments(
            checked_model("model", model),
            None if input is None else checked_input(input),
            None if labels is None else checked_answers("labels", labels),
            None if reference is None else checked_model("reference", reference),
            checked("runtime", runtime, Runtime),
            checked("precision", precision, PrecisionName),
            checked("state", state, StateMode),
            checked("generate", generate, SignalShape),
            checked("steps", steps, int),
            checked("edits", {} if edits is None else edits, dict[str, EditValue | None]),
            checked("assume", {} if assume is None else assume, dict[str, str]),
            checked_options(options),
            text=checked("text", text, str),
            targets=None if targets is None else checked_answers("targets", targets),
            classes=None if classes is None else checked_classes(classes),
        )
        setup = arguments.setup(Setup)
        for name, answers in (("labels", labels), ("targets", targets)):
            if answers is not None and input is None and setup.sources.main_input is None:
                raise DataError(f"{name} need the input that they belong to")
        loaded = read_sources(setup.sources, arguments.in_memory, None, silent)
        with located("--classes"):
            check_class_names(arguments.classes or (), AnswerForm.of(loaded.model).width)
        view = read_view(arguments.workspace_path) if arguments.workspace_path else {}
        self._adopt(loaded, setup.settings, arguments.states_precision, view)

    def _adopt(
        self, loaded: Loaded, settings: Settings, states_precision: bool, view: dict[str, Any]
    ) -> None:
        self._loaded, self._states_precision = loaded, states_precision
        self._view = view  # a workspace's, kept for `show`
        self.sources, self.data = loaded.sources, loaded.data
        self.model, self.reference = loaded.model, loaded.reference
        self.experiment = Experiment(self.model, self.data, self.reference, self.sources.state)
        self.settings = self.experiment.checked(settings)
        self._slate: Slate | None = None
        if self.sources.drawn is not None:
            self._draw(self.sources.drawn)

    def _draw(self, drawn: DrawnInput | None) -> None:
        """Run on a drawn input, or on the one that was read. Either way, that one calibrates."""
        self.experiment = own = self.experiment.calibrated_on
        self.sources, self.data = structs.replace(self.sources, drawn=drawn), self._loaded.data
        self._loaded = dataclasses.replace(self._loaded, sources=self.sources)
        if drawn is None:
            self._slate = None
            return
        if self._slate is None or self._slate.sequence != drawn.sequence:
            self._slate = Slate(self.model, own.data, own.carry, drawn.sequence)
        self.data = self._slate.dataset(drawn)
        self.experiment = own.on_part(self.data)

    def __repr__(self) -> str:
        settings = self.settings
        facts = [settings.precision, settings.runtime, *settings.edits][:8]
        return f"<Session: {self.name} on {self.data.name} | {', '.join(filter(None, facts))}>"

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def state(self) -> StateMode:
        """What happens to the state between calls."""
        return "carry" if self.experiment.carry else "reset"

    def with_settings(self, settings: Settings) -> Session:
        """This session under other settings. Nothing is read again, and both share their caches."""
        other = copy.copy(self)
        other.settings, other._states_precision = self.experiment.checked(settings), True
        return other

    def info(self) -> InfoResult:
        """List the layers, their options and scales, and where they will run."""
        from gatescope.api.jobs.info import info

        return info(self)

    def run(
        self,
        out: Location | None = None,
        *,
        signals: str | Sequence[str] | None = None,
        progress: Progress = silent,
    ) -> RunResult:
        """Record every signal at every step, as a mapping with a trace file's keys.

        With `out`, the trace is written there, and each array is read only when it is asked for.
        """
        from gatescope.api.jobs.run import run

        names = None if signals is None else checked_names("signals", signals)
        return run(self, None if out is None else self.destination(out), names, progress)

    def diagnose(
        self,
        *,
        html: Location | None = None,
        min_sqnr: float | None = None,
        max_drop: float | None = None,
        progress: Progress = silent,
    ) -> DiagnoseResult:
        """Say how far the model is from its float reference, and why.

        A float file is diagnosed as an int8 what-if, unless a precision or a reference is given.
        """
        from gatescope.api.jobs.diagnose import diagnose

        page = None if html is None else self.destination(html)
        subject = self._at_opening_precision()
        limits = checked("min_sqnr", min_sqnr, float), checked("max_drop", max_drop, float)
        return diagnose(subject, page, *limits, progress)

    def compare(
        self,
        against: Runtime | None = None,
        *,
        real: bool = False,
        dump: Location | ArrayLike | Mapping[str, ArrayLike] | None = None,
        tolerance: float | None = None,
        progress: Progress = silent,
        **reading: Any,
    ) -> CompareResult:
        """Find the first value that differs from another runtime's, or from a device's.

        Give one of `against`, `real` and `dump`. `reading` says how to read a dump, by the names of
        the command's options, such as `signal="cell"`.
        """
        from gatescope.api.jobs.compare import compare

        against, real = checked("against", against, Runtime), checked("real", real, bool)
        tolerance = checked("tolerance", tolerance, float)
        return compare(self, against, real, dump, reading, tolerance, progress)

    def tune(
        self,
        out: Location | None = None,
        *,
        lock_io: bool = False,
        progress: Progress = silent,
        watch: Callable[[Trial], None] = lambda trial: None,
    ) -> TuneResult:
        """Search for a better quantization, and write the repaired .tflite model to `out`."""
        from gatescope.api.jobs.tune import tune

        path = None if out is None else self.destination(out)
        return tune(self, path, checked("lock_io", lock_io, bool), progress, watch)

    def quantize(
        self,
        out: Location,
        *,
        precision: WholePrecision | None = None,
        min_sqnr: float | None = None,
        streaming: bool = False,
        io: PortType | None = None,
        keep_float: bool = False,
        progress: Progress = silent,
    ) -> QuantizeResult:
        """Write the whole model as one integer .tflite file, or as a .cc array with its header.

        The precision is the session's if it states one, and else "portable".
        """
        from gatescope.api.jobs.quantize import quantize

        stated: Any = None if self.settings.precision == "shipped" else self.settings.precision
        request = QuantizeRequest(
            checked("precision", precision or stated or "portable", WholePrecision),
            checked("min_sqnr", min_sqnr, float),
            checked("streaming", streaming, bool),
            checked("io", io, PortType),
            checked("keep_float", keep_float, bool),
        )
        return quantize(self, checked_path("out", out), request, progress)

    def export(
        self,
        out: Location,
        *,
        layer: int | None = None,
        sequence: int = 0,
        lock_io: bool = False,
        fuse: bool = True,
        overwrite_source: bool = False,
        progress: Progress = silent,
    ) -> ExportResult:
        """Write the edited model, one layer or golden vectors, as the name's ending says."""
        from gatescope.api.jobs.export import export
        from gatescope.export import ExportOptions

        options = ExportOptions(
            checked("layer", layer, int),
            checked("sequence", sequence, int),
            checked("lock_io", lock_io, bool),
            checked("fuse", fuse, bool),
            checked("overwrite_source", overwrite_source, bool),
        )
        path = checked_path("out", out)
        if not _is_same_file(path, self.model.path):  # that one is `overwrite_source`'s to allow
            self.destination(path)
        return export(self, path, options, progress)

    def show(self, *, wait: bool = False) -> None:
        """Open the window on this session, in a process of its own.

        It returns once the window is up, or with `wait` once the window has been closed.
        """
        from gatescope.api.jobs.show import show

        show(self._loaded, self._at_opening_precision().settings, self._view, wait)

    def destination(self, out: Location) -> Path:
        """The path, if a job can write there without replacing a file that this session reads."""
        path, sources = checked_path("out", out), self.sources
        models = (model.path for model in (self.model, self.reference) if model)
        if any(_is_same_file(path, read) for read in (*models, *sources.files().values())):
            raise WriteError(f"{path}: this is one of the inputs; choose another name")
        check_destination(path)
        return path

    def _at_opening_precision(self) -> Session:
        if self._states_precision or self.reference:
            return self
        return self.with_settings(with_opening_precision(self.settings, self.model))


def open_session(
    sources: Sources, earlier: Session | None = None, progress: Progress = silent
) -> Session:
    """A session with no edits. It keeps what an `earlier` one read from the same sources."""
    is_redrawn = earlier and earlier.sources.drawn != sources.drawn
    if earlier and is_redrawn and structs.replace(earlier.sources, drawn=sources.drawn) == sources:
        return redrawn(earlier, sources.drawn)
    session = Session.__new__(Session)
    loaded = read_sources(sources, InMemory(), earlier._loaded if earlier else None, progress)
    session._adopt(loaded, Settings(), states_precision=False, view={})
    return session


def redrawn(session: Session, drawn: DrawnInput | None) -> Session:
    """With another drawn input, or none. It reads nothing, and shares the session's variants."""
    other = copy.copy(session)
    other._draw(drawn)
    return other


def slate_of(session: Session) -> Slate | None:
    """What the session's drawn input is drawn on, if it has one."""
    return session._slate


def _is_same_file(path: Path, other: Path | None) -> bool:
    return other is not None and path.exists() and other.exists() and path.samefile(other)
