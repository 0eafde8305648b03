"""From trained networks to model files, through TensorFlow's own converter."""

import tempfile

import flatbuffers
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from ai_edge_litert import schema_py_generated as schema
from torch import Tensor, nn

from sample_models.training.networks import Classifier
from sample_models.training.tasks import Task


def to_keras(network: Classifier, task: Task, batch: int | None = 1) -> tf_keras.Model:
    """The same network in Keras. For a `FullLSTM`, a plain LSTM holds its place."""
    source = network.recurrent
    kind = tf_keras.layers.SimpleRNN if isinstance(source, nn.RNN) else tf_keras.layers.LSTM
    recurrent = kind(network.head.in_features, name="recurrent")
    head = tf_keras.layers.Dense(task.classes, name="logits")
    x = tf_keras.Input(task.shape, batch, name=task.name)
    model = tf_keras.Model(x, head(recurrent(x)))
    head.set_weights([network.head.weight.numpy().T, network.head.bias.numpy()])
    if isinstance(source, nn.RNNBase):
        kernel, recurrent_kernel, bias, other_bias = (w.numpy() for w in source.all_weights[0])
        recurrent.set_weights([kernel.T, recurrent_kernel.T, bias + other_bias])
    return model


def gru_to_keras(network: Classifier, task: Task) -> keras.Model:
    """The same GRU network in Keras 3, which has the update gate before the reset gate."""
    recurrent = keras.layers.GRU(network.head.in_features, name="recurrent")
    head = keras.layers.Dense(task.classes, name="logits")
    x = keras.Input(task.shape, name=task.name)
    model = keras.Model(x, head(recurrent(x)))
    head.set_weights([network.head.weight.numpy().T, network.head.bias.numpy()])
    gates = (np.split(weights.numpy(), 3) for weights in network.recurrent.all_weights[0])
    kernel, recurrent_kernel, *biases = (np.concatenate([z, r, n]) for r, z, n in gates)
    recurrent.set_weights([kernel.T, recurrent_kernel.T, np.stack(biases)])
    return model


def to_tflite(model: tf_keras.Model, calibration: np.ndarray | None = None) -> bytes:
    """A float file, or a full-integer one if there is data to calibrate on."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder, save_format="tf")
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if calibration is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([x[None]] for x in calibration)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
        return converter.convert()


def _open(content: bytes) -> tuple[schema.ModelT, schema.OperatorT]:
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    wanted = schema.BuiltinOptions.UnidirectionalSequenceLSTMOptions
    return model, next(op for op in model.subgraphs[0].operators if op.builtinOptionsType == wanted)


def _pack(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def without_clip(content: bytes) -> bytes:
    """Undo the cell clip of 10 that the converter adds, which leaves the network as trained."""
    model, operator = _open(content)
    operator.builtinOptions.cellClip = 0.0
    return _pack(model)


def _operands(cell: nn.Module) -> dict[int, tuple[str, Tensor]]:
    """A `FullLSTM`'s weights by their place among the operator's inputs."""
    operands = {
        10: ("forget_gate/peephole", cell.peephole[0]),
        11: ("output_gate/peephole", cell.peephole[1]),
        16: ("projection/weights", cell.projection.weight),
        17: ("projection/bias", cell.projection.bias),
    }
    firsts = {"input_weights": 2, "recurrent_weights": 6, "bias": 13, "gain": 21}
    for role, first in firsts.items():
        for index, gate in enumerate(("forget_gate", "candidate", "output_gate")):
            operands[first + index] = f"{gate}/{role}", getattr(cell, role)[index]
    return operands


def with_full_cell(content: bytes, cell: nn.Module) -> bytes:
    """Put a `FullLSTM` in the place of a file's LSTM. The converter writes none of its options."""
    model, operator = _open(content)
    tensors = model.subgraphs[0].tensors
    old = list(operator.inputs)
    inputs = [old[0], *[-1] * 17, old[18], old[19], *[-1] * 4]
    unused = [index for index in dict.fromkeys(old) if index not in inputs]
    for place, (name, weights) in _operands(cell).items():
        if not unused:
            unused.append(len(tensors))
            tensors.append(None)
        inputs[place] = unused.pop()
        model.buffers.append(schema.BufferT(data=weights.numpy().ravel().view(np.uint8)))
        tensors[inputs[place]] = schema.TensorT(
            shape=list(weights.shape), buffer=len(model.buffers) - 1, name=name
        )
    tensors[old[19]].shape = [1, cell.gain.shape[1]]
    operator.inputs = inputs
    operator.builtinOptions.cellClip = 0.0
    return _pack(model)
