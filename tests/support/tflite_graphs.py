"""Small .tflite models with operators around their recurrent layers."""

from dataclasses import replace

import numpy as np

import gatescope
from gatescope.data.fitting import fit
from gatescope.export import adapter_ops
from gatescope.formats.tflite.file import Signature, TfliteFile, options
from gatescope.formats.tflite.pack import pack
from gatescope.formats.tflite.write_layer import join_directions, with_fused_origin, write_direction
from gatescope.graph.structure import Draft, Operand
from gatescope.layers import Quantization, Tensor, VaryingQuantization
from gatescope.loading.tflite.native import run_native
from gatescope.run.experiment import Experiment

BATCH, STEPS, FEATURES = 2, 6, 4
PROBABILITY = Quantization(1 / 256, -128)


def sequences(count=8, steps=STEPS, features=FEATURES, seed=0):
    return np.random.default_rng(seed).normal(size=(count, steps, features)).astype(np.float32)


def quantized(layer, precision="int8", **edits):
    calibration = sequences(features=layer.inputs)
    return gatescope.prepare(layer, None, precision, edits, calibration=calibration).layer


class Builder(Draft):
    """Each method adds operators and returns their result."""

    def __init__(self):
        super().__init__()
        self.inputs = []
        self.rng = np.random.default_rng(1)

    def input(self, shape=(BATCH, STEPS, FEATURES), quantization=None, name="x", **more):
        self.inputs.append(self.add(replace(Operand.holding(quantization, name, shape), **more)))
        return self.inputs[-1]

    def result(self, shape, quantization=None):
        return self.add(Operand.holding(quantization, f"t{len(self.operands)}", shape))

    def constant(self, values, quantization=None):
        values = np.asarray(values, np.float32)
        data = values if quantization is None else quantization.quantize(values)
        return self.add(Operand.constant(Tensor(data, quantization), f"c{len(self.operands)}"))

    def layer(self, layer, x):
        layer = with_fused_origin(layer)
        return join_directions(self, [write_direction(self, layer, c, x) for c in layer.cells])

    def unary(self, name, x, quantization=None, table=None):
        return self.apply(name, [x], self.result(self.operands[x].shape, quantization), table)

    def last_step(self, x):
        return adapter_ops.rearranged(self, adapter_ops.sliced(self, x, 1, -1), "b1f", "bf")

    def dense(self, x, units, quantization=None):
        """With a scale for each row of its weights, as the converter writes it."""
        operand = self.operands[x]
        weights = self.rng.uniform(-1, 1, (units, operand.shape[-1]))
        scales = biases = None
        if operand.format:
            scale = (np.abs(weights).max(1) / 127).astype(np.float32)
            scales = VaryingQuantization(scale[:, None], np.zeros((units, 1), int))
            biases = VaryingQuantization(
                scale * operand.format.scale, np.zeros(units, int), bits=32
            )
        bias = self.rng.uniform(-0.5, 0.5, units)
        inputs = [x, self.constant(weights, scales), self.constant(bias, biases)]
        output = self.result((*operand.shape[:-1], units), quantization)
        table = options("FullyConnectedOptions", keepNumDims=True)
        return self.apply("FULLY_CONNECTED", inputs, output, table)

    def file(self, *outputs, **more):
        main = self.finish(self.inputs, outputs)
        inputs = {f"in{k}": tensor for k, tensor in enumerate(self.inputs)}
        named = {f"out{k}": tensor for k, tensor in enumerate(outputs)}
        return TfliteFile((main,), (Signature("serving_default", 0, inputs, named),), **more)


def classifier(*layers, softmax=False, **more):
    """Layers in a row, then a dense layer on the last step."""
    formats, builder = layers[0].cells[0].formats, Builder()
    x = builder.input(quantization=formats and formats.input)
    for layer in layers:
        x = builder.layer(layer, x)
    y = builder.dense(builder.last_step(x), 3, formats and Quantization(1 / 64, 5))
    if softmax:
        y = builder.unary("SOFTMAX", y, formats and PROBABILITY, options("SoftmaxOptions", beta=1))
    return builder.file(y, **more)


def int8_stack():
    first = quantized(gatescope.build_layer(inputs=FEATURES, units=5))
    shared = first.cells[0].formats.output
    second = gatescope.build_layer(inputs=5, units=3, seed=1)
    return first, quantized(second, input_scale=shared.scale, input_zero_point=shared.zero_point)


def saved(file, folder, name="model.tflite"):
    (folder / name).write_bytes(pack(file))
    return folder / name


def experiment_on(path, x=None, state=None, assume=None):
    model = gatescope.load(path, assume)
    return Experiment(model, fit(sequences() if x is None else x, model), state=state)


def shown_outputs(experiment, variant):
    return [output.real for output in experiment.run(variant, traced=False).outputs]


def real_outputs(experiment, path=None, runtime="litert"):
    """What the runtime gives for the experiment's data, on its own file or on another."""
    content, ports = (path or experiment.model.path).read_bytes(), experiment.model.graph.inputs
    (run,) = run_native(content, experiment.data, experiment.carry, runtime, ports)
    return [output.real for output in run.outputs]
