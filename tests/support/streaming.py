"""Small streaming models, each with its state wired in another way, and their runtimes' loops."""

import numpy as np
import onnxruntime

import gatescope
from gatescope.formats.tflite.file import options
from gatescope.graph.structure import Operand
from gatescope.host.litert_interpreters import LiteRT
from gatescope.layers import Tensor
from tests.support.onnx_models import model, node, noise, value, weights
from tests.support.spelled_cells import Spelling
from tests.support.spelling import TfliteSpeller, Value

WIDTH = 4


class OnnxStream:
    """Writes a model on frames "x" of [steps, batch, WIDTH]. Methods return names."""

    def __init__(self, steps=1, batch=1):
        self.steps, self.batch = steps, batch
        self.nodes, self.constants, self.states, self.others = [], {}, {}, []

    def op(self, kind, *operands, results=1, **attributes):
        def named(operand):
            if not isinstance(operand, str):
                self.constants[name := f"c{len(self.constants)}"] = np.asarray(operand)
            return operand if isinstance(operand, str) else name

        names = [f"t{len(self.nodes)}_{k}" for k in range(results)]
        self.nodes.append(node(kind, list(map(named, operands)), names, **attributes))
        return names[0] if results == 1 else names

    def state(self, name, rows=1):
        self.states[name] = [rows, self.batch, WIDTH]
        return name

    def hand_on(self, name, tensor):
        self.nodes.append(node("Identity", [tensor], [f"{name}_out"]))

    def rows(self, x, start, stop, step=1):
        return self.op("Slice", x, [start], [stop], [0], [step])

    def join(self, *parts):
        return self.op("Concat", *parts, axis=0)

    def layer(self, kind, x, *states):
        """Its output, then its states."""
        own = weights(kind, WIDTH, WIDTH, seed=len(self.nodes)).values()
        count = 3 if kind == "LSTM" else 2
        y, *left = self.op(kind, x, *own, "", *states, results=count, hidden_size=WIDTH)
        return self.op("Squeeze", y, [1]), *left

    def convolution(self, frames, taps, dilation=1):
        """Over frames [time, 1, WIDTH], to one frame."""
        channels = self.op("Transpose", frames, perm=[1, 2, 0])
        filters = noise(WIDTH, WIDTH, taps, seed=len(self.nodes)) / 3
        y = self.op("Conv", channels, filters, dilations=[dilation])
        return self.op("Transpose", y, perm=[2, 0, 1])

    def finish(self, y):
        """The file, and the assumptions that pair its states."""
        self.nodes.append(node("Identity", [y], ["y"]))
        shapes = {"x": [self.steps, self.batch, WIDTH]} | self.states
        inputs = [value(*pair) for pair in shapes.items()]
        outputs = [value("y"), *(value(f"{name}_out") for name in self.states)]
        content = model(self.nodes, inputs + self.others, outputs, self.constants)
        pairs = {f"feedback.{name}": f"{name}_out" for name in self.states}
        return content.SerializeToString(), pairs


def onnx_frame_loop(content, inputs):
    """Every output, as [frames, ...]."""
    session, results = onnxruntime.InferenceSession(content), []
    ports = [port for port in session.get_inputs() if port.name not in inputs]
    states = {port.name: np.zeros(port.shape, np.float32) for port in ports}
    for frame in range(len(inputs["x"])):
        results.append(session.run(None, {n: x[frame, ...] for n, x in inputs.items()} | states))
        states = dict(zip(states, results[-1][1:], strict=True))
    return [np.stack(parts) for parts in zip(*results, strict=True)]


def tflite_stream(precision="float32", variables=False, ports="same"):
    """A cache of two frames, a dense layer over three, and a spelled-out GRU.

    `ports` are in the "same" format as the state inside, or in "float", or "coarse" in int8.
    """
    speller, sample = TfliteSpeller(precision), np.linspace(-1, 1, WIDTH, dtype="f4")[None]
    inner = speller.covering(sample)
    speller.covering = lambda sample: inner if sample.dtype.kind == "f" else None
    outer = None if ports == "float" else inner
    coarse = TfliteSpeller("int8").covering(4 * sample) if ports == "coarse" else None

    setup = TfliteSpeller()
    if variables:
        speller.emit_many("CALL_ONCE", [], [], options("CallOnceOptions", initSubgraphIndex=1))

    def holding(format, sample):
        operand = Operand.holding(format, f"v{len(speller.draft.operands)}", sample.shape)
        return Value(speller, speller.draft.add(operand), sample)

    def converted(x, format):
        if format == speller.format(x):
            return x
        result = holding(format, x.sample)
        speller.draft.apply("QUANTIZE" if format else "DEQUANTIZE", [x.handle], result.handle)
        return result

    def state(name, width):
        first = np.resize(sample, (1, width))
        if variables:
            setup.assign(setup.variable(name), first / 2)
            return speller.read(speller.variable(name), first)
        speller.inputs.append(port := holding(coarse or outer, first))
        return converted(port, inner)

    x, cache, h = speller.input(sample), state("cache", 2 * WIDTH), state("h", WIDTH)
    window = speller.concat([cache, x])
    features = speller.dense(window, noise(WIDTH, 3 * WIDTH) / 4)
    cell = gatescope.build_layer("gru", inputs=WIDTH, units=WIDTH).cells[0]
    y, (new,) = Spelling(cell)([features], [h])
    bounds = [0, WIDTH], [1, 2 * WIDTH]
    shifted = speller.emit("SLICE", [window, *bounds], cache.sample, options("SliceOptions"))
    outputs = [speller.dense(y, noise(3, WIDTH) / 2)]
    for name, following in (("cache", shifted), ("h", new)):
        if variables:
            speller.assign(speller.variable(name), following)
        else:
            outputs.append(converted(converted(following, inner), coarse or outer))
    speller.called += [setup.subgraph([])] * variables
    return speller, speller.finish(outputs)


def tflite_frame_loop(speller, content, frames):
    interpreter, results = LiteRT(content), []
    interpreter.prepare({})
    x, *ports = speller.inputs
    states = [Tensor(np.zeros_like(p.sample)).encoded(speller.format(p)) for p in ports]
    for frame in Tensor(frames).encoded(speller.format(x)):
        for port, array in zip(speller.inputs, (frame, *states), strict=True):
            interpreter.write(port.handle, array)
        interpreter.invoke()
        results.append([interpreter.read(output.handle) for output in speller.outputs])
        states = results[-1][1:]
    return [np.stack(parts) for parts in zip(*results, strict=True)]
