"""A .tflite file's graph, cut at its recurrent layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gatescope.errors import UnsupportedError
from gatescope.formats.tflite.dequantize import dequantized, rounded
from gatescope.formats.tflite.extract import extract
from gatescope.formats.tflite.file import TfliteFile
from gatescope.formats.tflite.operands import FORMS
from gatescope.formats.tflite.relink import EdgeFormats, Linkage
from gatescope.graph.cut import Cut
from gatescope.graph.model import CutGraph
from gatescope.graph.program import Program, Rest, Runnable, Segment, StatePair
from gatescope.graph.schedule import schedule
from gatescope.graph.state_pairs import StateFlow
from gatescope.graph.structure import Graph
from gatescope.host.litert_graph import LiteRTGraph
from gatescope.layers import Layer, Quantization
from gatescope.loading.tflite.ports import input_port, output_port, signature_names
from gatescope.splitting.tflite import TfliteSplitter
from gatescope.util.memo import Memo

_CACHED_PROGRAMS = 16
#: The custom operators that LiteRT's wheel registers.
_KNOWN_CUSTOM = ("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess")

TensorFormats = tuple[tuple[int, Quantization], ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class TfliteProgram(Program):
    """A program with the graph that it runs, which is what an export writes."""

    file: TfliteFile
    cuts: tuple[Cut, ...]


class TfliteGraph(CutGraph):
    """A .tflite file, with LiteRT for the operators around its layers.

    Raises `UnsupportedError` if LiteRT cannot run those.
    """

    def __init__(
        self, file: TfliteFile, flow: StateFlow, pairs: Sequence[StatePair], entry: int
    ) -> None:
        super().__init__(file.main, flow.cuts, (), (), pairs=pairs)
        self.file = file
        self.entry = entry  # where the file on disk keeps the subgraph that is `file.main` here
        self.linkage = Linkage(file.main, self.cuts)
        self._state_inputs = flow.state_inputs
        self._aliases = signature_names(file)
        self._programs = Memo(_CACHED_PROGRAMS)
        shipped = self.program([cut.layer for cut in self.cuts], "shipped", {})
        for step in shipped.steps:
            if isinstance(step, Segment) and isinstance(step.runnable, LiteRTGraph):
                _check_runnable(step.runnable.file)
        self.inputs, self.outputs = shipped.inputs, shipped.outputs
        timed = [port.shape[port.time_axis] for port in self.inputs if port.time_axis is not None]
        # A fused operator keeps its state between calls; a spelled-out cell has only its ports.
        keeping = [c for c in self.cuts if self._state_inputs or not c.layer.origin.spelled_out]
        one_step = None not in timed and any(_one_step(file.main, cut) for cut in keeping)
        self.streaming = bool(pairs) or one_step

    def program(
        self, layers: Sequence[Layer], rest: Rest, edited: Mapping[str, Quantization]
    ) -> TfliteProgram:
        if rest == "float":
            return self._programs.get(rest, lambda: self._assembled(self._in_float, self.cuts))
        edges = self.linkage.edge_formats(layers) if rest == "shipped" else ((),) * len(layers)
        tensors = self._inner | self._outputs
        by_tensor = {tensors[name]: wanted for name, wanted in edited.items()}
        key = rest, edges, tuple(sorted(by_tensor.items()))
        return self._programs.get(key, lambda: self._relinked(*key))

    def float_part(self, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
        return LiteRTGraph(extract(self._in_float.with_main(graph), 0, inputs, outputs))

    def watching_free_tensors(self) -> tuple[list[str], TfliteProgram]:
        """The formats that can change at no cost, and a float program that outputs their values."""
        outputs = {name: t for name, t in self._outputs.items() if self._is_free(t)}
        free = self._inner | outputs
        main = replace(self._in_float.main, outputs=tuple(free.values()))
        return list(free), self._assembled(self._in_float.with_main(main), self.cuts)

    def _is_free(self, tensor: int) -> bool:
        states = {end for pair in self.pairs for end in (pair.source, pair.target)}
        return self.linkage.is_free(tensor) and states.isdisjoint(self.linkage.group(tensor))

    @cached_property
    def _outputs(self) -> dict[str, int]:
        return {f"output{j}": tensor for j, tensor in enumerate(self.file.main.outputs)}

    @cached_property
    def _given(self) -> list[int]:
        """The inputs that feedback does not supply."""
        targets = {pair.target for pair in self.pairs}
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
    def _in_float(self) -> TfliteFile:
        return dequantized(self.file)

    def _relinked(self, rest: Rest, edges: EdgeFormats, edited: TensorFormats) -> TfliteProgram:
        main, cuts = self.linkage.relinked(edges, dict(edited))
        file = self.file.with_main(main)
        if rest == "simulated":
            in_float = dequantized(file) if edited else self._in_float
            file = in_float.with_main(rounded(in_float.main, main, self._own_tensors(main)))
        return self._assembled(file, cuts)

    def _own_tensors(self, main: Graph) -> list[int]:
        """The quantized inputs and results that are not tied to a layer's edge."""
        links = [link for cut in self.cuts for link in (*cut.reads, *cut.writes)]
        edges = frozenset().union(*(self.linkage.group(link.tensor) for link in links))
        inside = frozenset().union(*(cut.operators for cut in self.cuts))
        computed = [tensor for tensor, k in main.producers.items() if k not in inside]
        skipped = edges | {pair.target for pair in self.pairs}
        return [
            t for t in (*main.inputs, *computed) if main.operands[t].format and t not in skipped
        ]

    def _assembled(self, file: TfliteFile, cuts: Sequence[Cut]) -> TfliteProgram:
        main, aliases = file.main, self._aliases
        steps = schedule(
            main,
            cuts,
            [*main.inputs, *(pair.target for pair in self.pairs)],
            [*main.outputs, *(pair.source for pair in self.pairs)],
            lambda inputs, outputs: LiteRTGraph(extract(file, 0, inputs, outputs)),
        )
        inputs = {t: input_port(main, cuts, t, t in self._state_inputs) for t in self._given}
        outputs = {t: output_port(main, cuts, t) for t in main.outputs}
        return TfliteProgram(
            tuple(replace(inputs[t], alias=aliases.get(t)) for t in self._given),
            tuple(replace(outputs[t], alias=aliases.get(t)) for t in main.outputs),
            tuple(steps),
            tuple(pair.feedback(main) for pair in self.pairs),
            {name: q for name, t in self._inner.items() if (q := main.operands[t].format)},
            splitter=TfliteSplitter(file),
            file=file,
            cuts=tuple(cuts),
        )


def _one_step(main: Graph, cut: Cut) -> bool:
    link = cut.inputs[0]
    if len(cut.inputs) > 1 or link.handed_over:
        return False
    operand = main.operands[link.tensor]
    return "t" not in link.axes or (operand.signature or operand.shape)[link.axes.index("t")] == 1


def _check_runnable(part: TfliteFile) -> None:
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
