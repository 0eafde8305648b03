"""A .tflite file's graph, cut at its recurrent layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.cut import Cut, fixed_value
from gatescope.formats.tflite.extract import extract
from gatescope.formats.tflite.feedback import Loop, state_inputs
from gatescope.formats.tflite.operands import FORMS
from gatescope.formats.tflite.ports import Names, encoded, input_port, output_port, signature_names
from gatescope.formats.tflite.relink import EdgeFormats, Linkage
from gatescope.formats.tflite.runnable import LiteRTSegment, Runnable
from gatescope.formats.tflite.schedule import Stretch, schedule
from gatescope.formats.tflite.structure import File, Subgraph
from gatescope.formats.tflite.twin import float_twin, rounded
from gatescope.graph.links import LinkedSite
from gatescope.graph.program import Feedback, Program, Rest, Segment, Site, Values
from gatescope.layers import Layer, Quantization, Tensor

_CACHED_PROGRAMS = 16
#: The custom operators that LiteRT's wheel registers.
_KNOWN_CUSTOM = ("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess")

TensorFormats = tuple[tuple[int, Quantization], ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class TfliteProgram(Program):
    """A program with the graph that it runs, which is what an export writes."""

    file: File
    cuts: tuple[Cut, ...]


class TfliteGraph:
    """Raises `UnsupportedError` if LiteRT cannot run the operators around the layers."""

    def __init__(self, file: File, cuts: Sequence[Cut], loops: Sequence[Loop], entry: int) -> None:
        self.file = file
        self.cuts = tuple(cuts)
        self.loops = tuple(loops)
        self.entry = entry  # where the file on disk keeps the subgraph that is `file.main` here
        self.names = Names(file.main)
        self.linkage = Linkage(file.main, self.cuts)
        self._state_inputs = state_inputs(file.main, cuts)
        self._aliases = signature_names(file)
        self._cached = lru_cache(_CACHED_PROGRAMS)(self._program)
        shipped = self.program([cut.layer for cut in cuts], "shipped", {})
        for step in shipped.steps:
            if isinstance(step, LiteRTSegment):
                _check_runnable(step.runnable.file)
        self.inputs, self.outputs = shipped.inputs, shipped.outputs
        timed = [port.shape[port.time_axis] for port in self.inputs if port.time_axis is not None]
        one_step = None not in timed and any(_one_step(file.main, cut) for cut in cuts)
        self.streaming = bool(loops) or one_step

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> TfliteProgram:
        if rest == "float":
            return self._cached(rest, (), ())
        edges = self.linkage.edge_formats(layers) if rest == "shipped" else ((),) * len(layers)
        tensors = self._inner | self._outputs
        by_tensor = {tensors[name]: wanted for name, wanted in edited.items()}
        return self._cached(rest, edges, tuple(sorted(by_tensor.items())))

    def watching_free_tensors(self) -> tuple[list[str], TfliteProgram]:
        """The formats that can change at no cost, and a float program that outputs their values."""
        outputs = {name: t for name, t in self._outputs.items() if self._is_free(t)}
        free = self._inner | outputs
        main = replace(self._twin.main, outputs=tuple(free.values()))
        return list(free), self._assembled(self._twin.with_main(main), self.cuts)

    def _is_free(self, tensor: int) -> bool:
        states = {end for loop in self.loops for end in (loop.source, loop.target)}
        return self.linkage.is_free(tensor) and states.isdisjoint(self.linkage.group(tensor))

    @cached_property
    def _outputs(self) -> dict[str, int]:
        return {f"output{j}": tensor for j, tensor in enumerate(self.file.main.outputs)}

    @cached_property
    def _given(self) -> list[int]:
        """The inputs that feedback does not supply."""
        targets = {loop.target for loop in self.loops}
        return [tensor for tensor in self.file.main.inputs if tensor not in targets]

    @cached_property
    def _inner(self) -> dict[str, int]:
        """One tensor of each free group, but for those of the outputs."""
        main = self.file.main
        names = {tensor: f"input{j}" for j, tensor in enumerate(self._given)}
        names |= {t: f"tensor{t}" for op in self.linkage.outside.values() for t in op.outputs}
        seen = set().union(*map(self.linkage.group, main.outputs))
        inner = {}
        for tensor, name in names.items():
            if tensor not in seen and main.operands[tensor].format and self._is_free(tensor):
                inner[name] = tensor
            seen |= self.linkage.group(tensor)
        return inner

    @cached_property
    def _twin(self) -> File:
        return float_twin(self.file)

    def _program(self, rest: Rest, edges: EdgeFormats, edited: TensorFormats) -> TfliteProgram:
        if rest == "float":
            return self._assembled(self._twin, self.cuts)
        main, cuts = self.linkage.relinked(edges, dict(edited))
        file = self.file.with_main(main)
        if rest == "simulated":
            twin = float_twin(file) if edited else self._twin
            file = twin.with_main(rounded(twin.main, main, self._own_tensors(main)))
        return self._assembled(file, cuts)

    def _own_tensors(self, main: Subgraph) -> list[int]:
        """The quantized inputs and results that are not tied to a layer's edge."""
        links = [link for cut in self.cuts for link in (*cut.reads, *cut.writes)]
        edges = frozenset().union(*(self.linkage.group(link.tensor) for link in links))
        inside = frozenset().union(*(cut.operators for cut in self.cuts))
        computed = [tensor for tensor, k in main.producers.items() if k not in inside]
        skipped = edges | {loop.target for loop in self.loops}
        return [
            t for t in (*main.inputs, *computed) if main.operands[t].format and t not in skipped
        ]

    def _assembled(self, file: File, cuts: Sequence[Cut]) -> TfliteProgram:
        main, names = file.main, self.names
        targets = [loop.target for loop in self.loops]
        wanted = [*main.outputs, *(loop.source for loop in self.loops)]
        steps: list[Segment | Site] = [
            self._segment(file, step) if isinstance(step, Stretch) else self._site(main, step)
            for step in schedule(main, cuts, [*main.inputs, *targets], wanted)
        ]
        feedback = []
        for loop in self.loops:
            source, target = main.operands[loop.source], main.operands[loop.target]
            key = names[loop.source]
            if source.format != target.format:
                key = f"#{loop.source} as #{loop.target}"
                steps.append(_Requantize(names[loop.source], source.format, key, target.format))
            initial = np.zeros(target.shape, np.float32) if loop.initial is None else loop.initial
            feedback.append(Feedback(key, names[loop.target], encoded(target, initial)))
        inputs = {
            t: input_port(main, cuts, t, names[t], t in self._state_inputs) for t in self._given
        }
        outputs = {t: output_port(main, cuts, t, names[t]) for t in main.outputs}
        return TfliteProgram(
            tuple(replace(inputs[t], alias=self._aliases.get(t)) for t in self._given),
            tuple(replace(outputs[t], alias=self._aliases.get(t)) for t in main.outputs),
            tuple(steps),
            tuple(feedback),
            {name: q for name, t in self._inner.items() if (q := main.operands[t].format)},
            file=file,
            cuts=tuple(cuts),
        )

    def _site(self, main: Subgraph, cut: Cut) -> LinkedSite:
        return LinkedSite(
            cut.layer,
            cut.reads,
            cut.writes,
            self.names.__getitem__,
            format=lambda link: None if link.handed_over else main.operands[link.tensor].format,
            fixed=partial(fixed_value, main),
            continues=cut.continues,
        )

    def _segment(self, file: File, stretch: Stretch) -> LiteRTSegment:
        return LiteRTSegment(
            Runnable(extract(file, 0, stretch.inputs, stretch.outputs)),
            tuple(self.names[tensor] for tensor in stretch.inputs),
            tuple(self.names[tensor] for tensor in stretch.outputs),
        )


@dataclass(frozen=True)
class _Requantize:
    """Joins the two ends of a fed-back state whose scales differ."""

    source: str
    source_format: Quantization | None
    target: str
    target_format: Quantization | None

    def run(self, values: Values, calls: int, memory: dict[Any, Any] | None) -> Values:
        tensor = Tensor(values[self.source], self.source_format)
        return {self.target: tensor.encoded(self.target_format)}


def _one_step(main: Subgraph, cut: Cut) -> bool:
    link = cut.inputs[0]
    if len(cut.inputs) > 1 or link.handed_over:
        return False
    operand = main.operands[link.tensor]
    return "t" not in link.axes or (operand.signature or operand.shape)[link.axes.index("t")] == 1


def _check_runnable(part: File) -> None:
    for subgraph in part.subgraphs:
        for operator in subgraph.operators:
            if operator.name == "CUSTOM" and operator.label not in _KNOWN_CUSTOM:
                raise UnsupportedError(f"LiteRT does not have the operator {operator.label}")
            if operator.name in FORMS:
                raise UnsupportedError(f"a {operator.name} operator lies inside control flow")
            if operator.name == "VAR_HANDLE" and len(part.subgraphs) > 1:
                raise UnsupportedError("a resource variable is used inside control flow")
    for tensor in (*part.main.inputs, *part.main.outputs):
        if (operand := part.main.operands[tensor]).type in ("RESOURCE", "STRING", "VARIANT"):
            raise UnsupportedError(f"tensor '{operand.name}' has the type {operand.type}")
