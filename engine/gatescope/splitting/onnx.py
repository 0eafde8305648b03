"""Splitting an ONNX graph. Its parts take the calls as a batch, where all their operators can."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gatescope.formats.onnx.batching import batched
from gatescope.formats.onnx.file import ONNX, OnnxFile
from gatescope.graph.program import Runnable
from gatescope.graph.structure import LIST, Graph, Operator
from gatescope.host.onnx_graph import OnnxRuntimeGraph
from gatescope.host.onnx_session import OnnxSession, PackedOnnx
from gatescope.recognition.from_onnx.operators import meaning_of
from gatescope.recognition.listing import Meaning
from gatescope.splitting.sampled import SampledCall
from gatescope.splitting.splitter import Check, GraphSplitter

_SIZED_BY_ANY = (
    "If Loop NonZero Unique NonMaxSuppression Range ConstantOfShape HannWindow HammingWindow "
    "BlackmanWindow MelWeightMatrix StringSplit StringNormalizer"
)
_SIZED_BY_LATER = (
    "Reshape Squeeze Unsqueeze Slice Split Tile Expand Pad Compress TopK OneHot Resize Upsample "
    "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum "
    "ReduceLogSumExp ReduceSumSquare SplitToSequence SequenceAt SequenceErase DFT STFT Col2Im "
    "CenterCropPad AffineGrid"
)


class OnnxSplitter(GraphSplitter):
    dialect = ONNX
    sized_by_values = (
        dict.fromkeys(_SIZED_BY_ANY.split(), 0)
        | dict.fromkeys(_SIZED_BY_LATER.split(), 1)
        | dict.fromkeys(("SequenceInsert", "MaxUnpool"), 2)
    )

    def __init__(self, file: OnnxFile, checks: Mapping[int, Check]) -> None:
        super().__init__(checks)
        self._file = file

    def meaning(self, graph: Graph, operator: Operator) -> Meaning | None:
        return meaning_of(operator)

    def readable(self, graph: Graph, tensor: int, follows_input: bool) -> bool:
        return graph.operands[tensor].type != LIST

    def part(self, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]) -> Runnable:
        return OnnxRuntimeGraph(replace(self._file, main=graph).part(inputs, outputs))

    def part_for_many(
        self, call: SampledCall, graph: Graph, inputs: Sequence[int], outputs: Sequence[int]
    ) -> Runnable:
        part = replace(self._file, main=graph).part(inputs, outputs)
        operands = [graph.operands[tensor] for tensor in inputs]
        dtypes = tuple(
            operand.dtype or call.values[tensor].dtype
            for operand, tensor in zip(operands, inputs, strict=True)
        )
        shapes = {graph.operands[t].name: x.shape for t, x in call.values.items() if t >= 0}
        whole = batched(part, shapes)
        session = OnnxSession((whole or part).serialised(dtypes))
        return PackedOnnx(session, tuple(o.name for o in operands), dtypes, whole is not None)

    def unbranched(self, call: SampledCall) -> Graph | None:
        file = replace(self._file, main=call.graph)
        for position, choice in reversed(list(enumerate(call.graph.operators))):
            if choice.name == "If" and choice.inputs[0] not in call.varying:
                taken = "then_branch" if call.values[choice.inputs[0]] else "else_branch"
                suffix = f"#{len(file.main.operands)}"
                file = file.with_branch(position, choice.option(taken), suffix)[0]
        return None if file.main is call.graph else file.main
