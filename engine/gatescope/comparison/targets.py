"""Will it run there? The whole model on each target, in one plain answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal

from gatescope.checking.files import TfliteModelFile
from gatescope.checking.lines import signal_chunks
from gatescope.checking.native import tally_model
from gatescope.checking.overflow import ARM64, norm_overflows
from gatescope.checking.tally import Tally, Theirs
from gatescope.compatibility.findings import is_one_operator
from gatescope.compatibility.operators import overflow_risk, refused_operator
from gatescope.compatibility.support import DESTINATIONS, Destination, Support, support_of
from gatescope.edits.settings import Settings
from gatescope.errors import GatescopeError, HostError, UnsupportedError
from gatescope.graph.program import Segment
from gatescope.graph.structure import Graph
from gatescope.host.litert_interpreters import installed
from gatescope.layers import INTEGER_PRECISIONS, RUNTIMES, TARGETS, Layer, Runtime
from gatescope.layers.metrics import format_db
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample
from gatescope.run.variant import Variant
from gatescope.util.files import content_of
from gatescope.util.progress import Progress, silent
from gatescope.util.text import counted, percent

Answer = Literal["same bits", "differs", "wrong", "refused", "not checked"]
_SAMPLE = Budget(1 << 19, episodes=64, calls=256)
_OTHERS = "Phone, other runtimes"
_LAYERS_ONLY = (
    "Only the recurrent layers follow each target's arithmetic; the other operators ran in the "
    "installed LiteRT, and can round otherwise there."
)
_NO_FILE = "It needs a .tflite file. Choose the portable precision to judge what quantize writes."


@dataclass(frozen=True)
class TargetAnswer:
    """What becomes of the model on one target."""

    device: str
    target: str
    runtime: Runtime | None  # that chooses its arithmetic
    answer: Answer
    reason: str
    untested: bool  # the rules behind it have not been held against the real build


@dataclass(frozen=True)
class TargetSurvey:
    """The answers, by device, with a sentence on what they were measured against."""

    answers: tuple[TargetAnswer, ...]
    basis: str
    notes: tuple[str, ...]


def survey_targets(
    experiment: Experiment, settings: Settings, measure: bool = True, progress: Progress = silent
) -> TargetSurvey:
    """Judge the model on every target. Without `measure`, nothing runs."""
    judge = _Judge(experiment, replace(settings, runtime=None), measure, progress)
    order = {runtime: number for number, runtime in enumerate(TARGETS)}
    builds = sorted(
        (d for d in DESTINATIONS if d.takes_tflite), key=lambda d: order[d.runtime or "litert"]
    )
    others = (each for each in DESTINATIONS if not each.takes_tflite)
    answers = tuple(map(judge.answer, (*builds, *others)))
    if judge.base is None:
        return TargetSurvey(answers, "", ())
    basis = f"Outputs are compared with {RUNTIMES[judge.base[0]].label}, on {judge.sample.title}"
    basis += " of a generated signal." if experiment.data.generated else "."
    variant = judge.base[1]
    return TargetSurvey(answers, basis, (_LAYERS_ONLY,) * any(_segments(variant)))


def _segments(variant: Variant) -> list[Segment]:
    return [step for step in variant.program.steps if isinstance(step, Segment)]


class _Judge:
    """Rules first, then a run of a sample in each target's arithmetic."""

    def __init__(
        self, experiment: Experiment, settings: Settings, measure: bool, progress: Progress
    ) -> None:
        self._experiment, self._settings = experiment, settings
        self._measure, self._progress = measure, progress
        self._resolved = experiment.resolved(settings)
        self._layers = [part.layer for part in self._resolved]
        self._is_shipped = not any(part.what_if for part in self._resolved) and not settings.edits
        by_layer = [support_of(x, x.index in experiment.carried_layers) for x in self._layers]
        self._supports = dict(zip(DESTINATIONS, zip(*by_layer, strict=True), strict=True))
        self._differences: dict[Runtime, tuple[Answer, str]] = {}
        self.sample = Sample.of(experiment, _SAMPLE)

    def answer(self, target: Destination) -> TargetAnswer:
        self._progress(0.0, f"Checking {target.name}")
        supports, device, name = self._supports[target], _OTHERS, target.name
        if target.takes_tflite and target.runtime:
            device, name = RUNTIMES[target.runtime].device or "", RUNTIMES[target.runtime].label
        try:
            answer, reason = self._stopped(target, supports) or self._accepted(target, supports)
        except GatescopeError as error:
            answer, reason = "not checked", f"{str(error).rstrip('.')}."
        untested = any(support.from_source for support in supports) and answer != "not checked"
        return TargetAnswer(device, name, target.runtime, answer, reason, untested)

    @cached_property
    def base(self) -> tuple[Runtime, Variant] | None:
        """What the others are measured against: the model's own runtime, if that is sound."""
        if not self._measure or self._is_simulated:
            return None
        sound = [d.runtime for d, rows in self._supports.items() if all(s.runs for s in rows)]
        for runtime in self._resolved[0].runtime, *sound:
            if runtime is not None and runtime in sound:
                try:
                    variant = self._variant(runtime)
                except GatescopeError:
                    continue
                return (runtime, variant) if self._graphs_of(variant) is not None else None
        return None

    @property
    def _is_simulated(self) -> bool:
        return any(layer.precision == "simulated" for layer in self._layers)

    def _variant(self, runtime: Runtime) -> Variant:
        return self._experiment.variant(replace(self._settings, runtime=runtime))

    @cached_property
    def _shipped_graphs(self) -> Sequence[Graph] | None:
        from gatescope.loading.tflite.graph import TfliteGraph

        graph = self._experiment.model.graph
        return graph.file.subgraphs if self._is_shipped and isinstance(graph, TfliteGraph) else None

    def _graphs_of(self, variant: Variant) -> Sequence[Graph] | None:
        """The operators around the layers; None unless they are those of a .tflite file."""
        from gatescope.host.litert_graph import LiteRTGraph

        parts = [segment.runnable for segment in _segments(variant)]
        files = [part.file for part in parts if isinstance(part, LiteRTGraph)]
        return [g for file in files for g in file.subgraphs] if len(files) == len(parts) else None

    @property
    def _graphs(self) -> Sequence[Graph]:
        return self._shipped_graphs or (self.base and self._graphs_of(self.base[1])) or ()

    def _stopped(
        self, target: Destination, supports: Sequence[Support]
    ) -> tuple[Answer, str] | None:
        """A refusal comes before a wrong result, which could not then arise."""
        failing = [(x, s) for x, s in zip(self._layers, supports, strict=True) if not s.runs]
        for layer, support in failing:
            if not support.is_wrong:
                where = _operator(layer) if target.takes_tflite else layer.id
                return "refused", f"{where}: {support.reason}"
        if target.takes_tflite and target.runtime:
            refusal = refused_operator(self._graphs, target.runtime)
            if refusal and not (failing and self._layers[0].precision == "hybrid"):
                return "refused", refusal
        for layer, support in failing:
            return "wrong", f"{layer.id}: {support.reason}{self._harm(target)}"
        return None

    def _harm(self, target: Destination) -> str:
        """How far a wrong result is off, where Gatescope can reproduce it."""
        try:
            if self.base and target.runtime:
                answer, reason = self._difference(target.runtime)
                return f" {reason}" * (answer == "differs")
        except GatescopeError:
            return ""
        return ""

    def _accepted(self, target: Destination, supports: Sequence[Support]) -> tuple[Answer, str]:
        answer, reason = self._measured(target)
        pairs = zip(self._layers, supports, strict=True)
        caveats = [s.reason for layer, s in pairs if is_one_operator(layer) and answer != "refused"]
        return answer, " ".join(dict.fromkeys(filter(None, (reason, *caveats))))

    def _measured(self, target: Destination) -> tuple[Answer, str]:
        runtime = target.runtime
        if runtime is None:
            return "not checked", "It accepts the layers, but Gatescope lacks its arithmetic."
        if not self._measure:
            return "not checked", "No rule stops it. Give an input to measure the difference."
        if self.base is None:
            return "not checked", _NO_FILE
        if risk := overflow_risk(self._graphs, runtime):
            return "not checked", risk
        if target.family == "tflm" and isinstance(self._in_real_micro, str):
            return "refused", self._in_real_micro
        if runtime == self.base[0]:
            return "same bits", ""
        answer, reason = self._difference(runtime)
        if runtime == ARM64:
            for each in norm_overflows(self.sample.experiment, self._variant(runtime)):
                return (
                    "wrong",
                    f"layer{each.layer}: Its layer norm overflows on this data. {reason}".strip(),
                )
        return answer, reason

    def _difference(self, runtime: Runtime) -> tuple[Answer, str]:
        if runtime not in self._differences:
            real = self._in_real_micro if runtime == "tflm" else None
            tally = real if isinstance(real, Tally) else self._tally(runtime)
            self._differences[runtime] = self._described(tally)
        return self._differences[runtime]

    def _tally(self, runtime: Runtime) -> Tally:
        assert self.base is not None
        tally = Tally(0.0)
        if any(layer.own_operators for layer in self._layers):
            raise UnsupportedError("Gatescope runs these separate operators only in its own LiteRT")
        sides, sample = (self.base[1], self._variant(runtime)), self.sample.experiment
        chunks = signal_chunks(sample, sides, 0, self._progress, layers=False)
        for ours, theirs in chain.from_iterable(chunks):
            tally.add(ours, ours.owner, Theirs(theirs.signals[ours.owner]))
        return tally

    @cached_property
    def _in_real_micro(self) -> Tally | str | None:
        """The shipped file in the installed TFLite Micro: its differences, or why it refuses."""
        model = self._experiment.model
        if not (self.base and self._shipped_graphs and model.file and installed("tflm")):
            return None
        tally = Tally(0.0)
        try:
            file = TfliteModelFile(content_of(model.content or model.file), "tflm", self.base[1])
            tally_model(tally, file, self.sample.experiment, self._progress, layers=False)
        except HostError as error:
            return f"The installed TFLite Micro cannot run the file: {str(error).rstrip('.')}."
        except (UnsupportedError, OSError):
            return None
        return tally

    def _described(self, tally: Tally) -> tuple[Answer, str]:
        outputs = [each for each in tally.result("", "").signals if each.differing]
        if not outputs:
            is_integer = all(layer.precision in INTEGER_PRECISIONS for layer in self._layers)
            if is_integer:
                return "same bits", ""
            return "differs", "Expect other last digits: float sums have no fixed order."
        worst = min(outputs, key=lambda output: output.sqnr_db)
        most = counted(worst.max_codes, "code") if worst.max_codes else f"{worst.max_error:.2g}"
        share = percent(worst.differing / worst.values, tenths=True)
        reason = f"Off by up to {most} in {share} of the outputs ({format_db(worst.sqnr_db)})"
        changes = (
            f"; the top class changes in {worst.top1_changes:,} of {worst.vectors:,}"
            if worst.top1_changes and not self._experiment.carry
            else ""
        )
        return "differs", f"{reason}{changes}."


def _operator(layer: Layer) -> str:
    operator = (
        "" if layer.origin.spelled_out or layer.origin.format != "tflite" else layer.origin.operator
    )
    return f"{layer.id} ({operator or layer.title})"
