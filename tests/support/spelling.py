"""Writes formulas as ONNX or .tflite operators. Values carry sample numbers, for their shapes."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from gatescope.formats.tflite.file import TfliteFile, options
from gatescope.formats.tflite.pack import pack
from gatescope.graph.structure import Draft, Operand, Operator
from gatescope.host.litert_interpreters import LiteRT
from gatescope.layers import Quantization, Tensor

#: For each function: NumPy's, ONNX's operator and TFLite's.
FUNCTIONS = {
    "add": (np.add, "Add", "ADD"),
    "sub": (np.subtract, "Sub", "SUB"),
    "mul": (np.multiply, "Mul", "MUL"),
    "div": (np.divide, "Div", "DIV"),
    "minimum": (np.minimum, "Min", "MINIMUM"),
    "maximum": (np.maximum, "Max", "MAXIMUM"),
    "less": (np.less, "Less", "LESS"),
    "where": (np.where, "Where", "SELECT_V2"),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), "Sigmoid", "LOGISTIC"),
    "tanh": (np.tanh, "Tanh", "TANH"),
    "relu": (lambda x: np.maximum(x, 0), "Relu", "RELU"),
    "sqrt": (np.sqrt, "Sqrt", "SQRT"),
    "abs": (np.abs, "Abs", "ABS"),
    "sin": (np.sin, "Sin", "SIN"),
}


@dataclass(eq=False)
class Value:
    speller: "Speller"
    handle: object
    sample: np.ndarray

    __array_ufunc__ = None

    def apply(self, function, *others):
        return self.speller.apply(function, self, *others)

    def __add__(self, other):
        return self.apply("add", other)

    def __sub__(self, other):
        return self.apply("sub", other)

    def __rsub__(self, other):
        return self.speller.apply("sub", other, self)

    def __mul__(self, other):
        return self.apply("mul", other)

    def __truediv__(self, other):
        return self.apply("div", other)

    def clip(self, low, high):
        return self.apply("minimum", high).apply("maximum", low)


class Speller:
    def value(self, given):
        if isinstance(given, Value):
            return given
        given = np.asarray(given)
        return self.constant(given.astype("f4") if given.dtype.kind == "f" else given)

    def apply(self, function, *operands):
        values = [self.value(operand) for operand in operands]
        sample = np.asarray(FUNCTIONS[function][0](*(value.sample for value in values)))
        return self.emit(FUNCTIONS[function][self.column], values, sample)


class OnnxSpeller(Speller):
    column, suffix = 1, ".onnx"

    def __init__(self, prefix="v"):
        self.prefix, self.nodes, self.stored, self.inputs, self.count = prefix, [], [], [], 0

    def fresh(self, sample):
        self.count += 1
        return Value(self, f"{self.prefix}{self.count}", sample)

    def input(self, sample):
        self.inputs.append(self.fresh(sample))
        return self.inputs[-1]

    def constant(self, array):
        value = self.fresh(array)
        self.stored.append(numpy_helper.from_array(array, value.handle))
        return value

    def emit_many(self, operator, operands, samples, **attributes):
        names = ["" if operand is None else self.value(operand).handle for operand in operands]
        results = [self.fresh(sample) for sample in samples]
        outputs = [result.handle for result in results]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return results

    def emit(self, operator, operands, sample, **attributes):
        return self.emit_many(operator, operands, [sample], **attributes)[0]

    def dense(self, x, weights):
        return self.emit("MatMul", [x, weights.T], x.sample @ weights.T)

    def split(self, x, count):
        return self.emit_many("Split", [x], np.split(x.sample, count, -1), axis=-1)

    def concat(self, parts):
        return self.emit("Concat", parts, np.concatenate([p.sample for p in parts], -1), axis=-1)

    def mean(self, x):
        return self.emit("ReduceMean", [x], x.sample.mean(-1, keepdims=True), axes=[-1])

    def step(self, x, t):
        t = self.value(t)
        return self.emit("Gather", [x, t], x.sample[:, t.sample], axis=1)

    def stack(self, steps):
        parts = [self.emit("Unsqueeze", [step, [1]], step.sample[:, None]) for step in steps]
        return self.emit("Concat", parts, np.concatenate([p.sample for p in parts], 1), axis=1)

    def flip(self, x):
        return self.emit("Slice", [x, [-1], [-(2**40)], [1], [-1]], x.sample[:, ::-1])

    def loop(self, advance, sequences, states, form):
        """`advance(steps, states)` gives the output and the new states. Returns likewise."""
        body, length = OnnxSpeller(f"{self.prefix}{self.count}_"), sequences[0].sample.shape[1]
        if form == "Loop":
            t, going = body.input(np.asarray(0)), body.input(np.asarray(True))
        carried = [body.input(self.value(state).sample) for state in states]
        if form == "Loop":
            steps = [body.step(sequence, t) for sequence in sequences]
        else:
            steps = [body.input(sequence.sample[:, 0]) for sequence in sequences]
        output, new = advance(steps, carried)
        results = [*([going] if form == "Loop" else []), *new, output]
        graph = body.graph([body.emit("Identity", [v], v.sample) for v in results])
        samples = [*(state.sample for state in new), np.stack([output.sample] * length, 1)]
        if form == "Scan":
            count = len(sequences)
            axes = {"scan_input_axes": [1] * count, "scan_output_axes": [1]}
            operands = [*states, *sequences]
            *last, y = self.emit_many(
                form, operands, samples, body=graph, num_scan_inputs=count, **axes
            )
            return y, last
        shape = self.emit("Shape", [sequences[0]], np.asarray(sequences[0].sample.shape))
        trips = self.emit("Gather", [shape, 1], np.asarray(length))
        *last, y = self.emit_many(form, [trips, None, *states], samples, body=graph)
        return self.emit("Transpose", [y], y.sample, perm=[1, 0, 2]), last

    def graph(self, outputs, free_time=False):
        def declared(value):
            shape = list(value.sample.shape)
            if free_time and len(shape) == 3:
                shape[1] = "time"
            kind = helper.np_dtype_to_tensor_dtype(value.sample.dtype)
            return helper.make_tensor_value_info(value.handle, kind, shape)

        ports = ([declared(value) for value in values] for values in (self.inputs, outputs))
        return helper.make_graph(self.nodes, self.prefix, *ports, self.stored)

    def finish(self, outputs, free_time=False):
        opsets = [helper.make_opsetid("", 17)]
        model = helper.make_model(
            self.graph(outputs, free_time), opset_imports=opsets, ir_version=8
        )
        return model.SerializeToString()

    def run(self, content, arrays):
        names = [value.handle for value in self.inputs]
        return onnxruntime.InferenceSession(content).run(
            None, dict(zip(names, arrays, strict=True))
        )


class TfliteSpeller(Speller):
    """With the precision "int8", each tensor is calibrated on its sample."""

    column, suffix = 2, ".tflite"
    FIXED = {"LOGISTIC": Quantization(1 / 256, -128), "TANH": Quantization(1 / 128)}  # noqa: RUF012

    def __init__(self, precision="float32"):
        self.precision, self.draft, self.inputs, self.called = precision, Draft(), [], []

    def format(self, value):
        return self.draft.operands[value.handle].format

    def covering(self, sample):
        is_coded = self.precision == "int8" and sample.dtype.kind == "f"
        return Quantization.covering(sample.min(), sample.max()) if is_coded else None

    def fresh(self, sample, quantization=None):
        name = f"v{len(self.draft.operands)}"
        if sample.dtype.kind == "f":
            operand = Operand.holding(quantization or self.covering(sample), name, sample.shape)
        else:
            kind = {"b": "BOOL", "i": "INT32", "O": "VARIANT", "U": "RESOURCE"}[sample.dtype.kind]
            operand = Operand(name, kind, sample.shape)
        return Value(self, self.draft.add(operand), sample)

    def input(self, sample):
        self.inputs.append(self.fresh(sample))
        return self.inputs[-1]

    def constant(self, array, quantization=None):
        quantization = quantization or self.covering(array)
        data = (
            array.astype("i4") if array.dtype.kind == "i" else Tensor(array).encoded(quantization)
        )
        operand = Operand.constant(Tensor(data, quantization), f"c{len(self.draft.operands)}")
        return Value(self, self.draft.add(operand), array)

    def emit_many(self, operator, operands, samples, table=None, quantization=None):
        inputs = tuple(-1 if one is None else self.value(one).handle for one in operands)
        fixed = self.FIXED.get(operator) if self.precision == "int8" else None
        results = [self.fresh(sample, quantization or fixed) for sample in samples]
        outputs = tuple(result.handle for result in results)
        name, custom = ("CUSTOM", operator) if operator.startswith("Flex") else (operator, "")
        self.draft.operators.append(Operator(name, inputs, outputs, table, custom_name=custom))
        return results

    def emit(self, operator, operands, sample, table=None, quantization=None):
        return self.emit_many(operator, operands, [sample], table, quantization)[0]

    def dense(self, x, weights):
        coded = None if self.precision == "float32" else Quantization.symmetric(abs(weights).max())
        operands = [x, self.constant(weights, coded), None]
        table = options("FullyConnectedOptions", keepNumDims=True)
        return self.emit("FULLY_CONNECTED", operands, x.sample @ weights.T, table)

    def split(self, x, count):
        parts, table = np.split(x.sample, count, -1), options("SplitOptions", numSplits=count)
        return self.emit_many("SPLIT", [-1, x], parts, table, self.format(x))

    def concat(self, parts):
        sample = np.concatenate([part.sample for part in parts], -1)
        return self.emit("CONCATENATION", parts, sample, options("ConcatenationOptions", axis=-1))

    def mean(self, x):
        table = options("ReducerOptions", keepDims=True)
        return self.emit("MEAN", [x, [-1]], x.sample.mean(-1, keepdims=True), table)

    def step(self, x, t):
        t, table = self.value(t), options("GatherOptions", axis=1)
        return self.emit("GATHER", [x, t], x.sample[:, t.sample], table, self.format(x))

    def stack(self, steps):
        sample = np.stack([step.sample for step in steps], 1)
        if common := self.covering(sample):
            steps = [self.emit("QUANTIZE", [step], step.sample, None, common) for step in steps]
        return self.emit(
            "PACK", steps, sample, options("PackOptions", valuesCount=len(steps), axis=1)
        )

    def flip(self, x):
        return self.emit("REVERSE_V2", [x, [1]], x.sample[:, ::-1])

    def loop(self, advance, sequences, states, form):
        """`advance(steps, states)` gives the output and the new states. Returns likewise."""
        length, states = sequences[0].sample.shape[1], [self.value(state) for state in states]
        trial = TfliteSpeller()
        steps = [trial.input(sequence.sample[:, 0]) for sequence in sequences]
        one = advance(steps, [trial.input(state.sample) for state in states])[0].sample
        whole = np.zeros((length, *one.shape), "f4")
        if form == "Flex":
            written = self.emit("FlexTensorListReserve", [one.shape, length], np.asarray(None))
        else:
            written = self.value(whole)
        operands = [self.value(0), written, *sequences, *states]
        condition, body = TfliteSpeller(), TfliteSpeller(self.precision)
        counter, *_ = [condition.input(operand.sample) for operand in operands]
        t, written, *rest = [body.input(operand.sample) for operand in operands]
        kept, carried = rest[: len(sequences)], rest[len(sequences) :]
        output, new = advance([body.step(sequence, t) for sequence in kept], carried)
        results = [t + 1, body.written(written, t, output), *kept, *new]
        self.called += [condition.subgraph([counter.apply("less", length)]), body.subgraph(results)]
        last = len(self.called)
        table = options("WhileOptions", condSubgraphIndex=last - 1, bodySubgraphIndex=last)
        _, y, *rest = self.emit_many("WHILE", operands, [one.sample for one in operands], table)
        if form == "Flex":
            y = self.emit("FlexTensorListStack", [y, one.shape], whole)
        return self.emit("TRANSPOSE", [y, [1, 0, 2]], whole.swapaxes(0, 1)), rest[len(sequences) :]

    def written(self, steps, t, output):
        if steps.sample.dtype == object:
            return self.emit("FlexTensorListSetItem", [steps, t, output], steps.sample)
        start = self.emit(
            "PACK", [t, 0, 0], np.zeros(3, int), options("PackOptions", valuesCount=3)
        )
        row = self.emit("EXPAND_DIMS", [output, 0], output.sample[None])
        return self.emit("DYNAMIC_UPDATE_SLICE", [steps, row, start], steps.sample)

    def variable(self, name):
        table = options("VarHandleOptions", sharedName=name)
        return self.emit("VAR_HANDLE", [], np.asarray(name), table)

    def read(self, variable, sample):
        return self.emit("READ_VARIABLE", [variable], sample)

    def assign(self, variable, value):
        self.emit_many("ASSIGN_VARIABLE", [variable, value], [])

    def subgraph(self, outputs):
        return self.draft.finish(*([v.handle for v in vs] for vs in (self.inputs, outputs)))

    def finish(self, outputs):
        self.outputs = outputs
        return pack(TfliteFile((self.subgraph(outputs), *self.called)))

    def run(self, content, arrays, fetch=None):
        """`arrays` are real values. `fetch` lists values to return in place of the outputs."""
        interpreter = LiteRT(content, keep_all=fetch is not None)
        interpreter.prepare({})
        for value, array in zip(self.inputs, arrays, strict=True):
            interpreter.write(value.handle, Tensor(array).encoded(self.format(value)))
        interpreter.invoke()
        return [interpreter.read(value.handle) for value in fetch or self.outputs]
