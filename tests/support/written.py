"""Runs a written file in a real runtime, knowing only what its report says."""

import numpy as np

from gatescope.formats.tflite.parse import parse
from gatescope.host.litert_interpreters import installed, open_interpreter
from gatescope.layers import Tensor

RUNTIMES = [name for name in ("litert", "tflm") if installed(name)]


def run_written(path, inputs, runtime="litert", fed=()):
    """Each output for inputs of real values [calls, ...]. `fed` has (input, output) places."""
    content = path.read_bytes()
    graphs = parse(content).subgraphs
    main, interpreter = graphs[0], open_interpreter(content, graphs, runtime)
    interpreter.prepare({})
    ports = [main.operands[tensor] for tensor in main.inputs]
    states = {k: ports[k].encoded(np.zeros(ports[k].shape)) for k, _ in fed}
    given = [k for k in range(len(ports)) if k not in states]
    results = []
    for call in zip(*inputs, strict=True):
        interpreter.reset()
        values = {
            k: ports[k].encoded(x.reshape(ports[k].shape)) for k, x in zip(given, call, strict=True)
        }
        for k, array in (values | states).items():
            interpreter.write(main.inputs[k], array)
        interpreter.invoke()
        results.append([interpreter.read(tensor) for tensor in main.outputs])
        states = {k: results[-1][j] for k, j in fed}
    formats = (main.operands[tensor].format for tensor in main.outputs)
    return [
        Tensor(np.stack(y), q) for y, q in zip(zip(*results, strict=True), formats, strict=True)
    ]


def fed_back(result):
    report = result.to_dict()
    names = [port["name"] for port in report["outputs"]]
    ports = enumerate(report["inputs"])
    return [(k, names.index(port["fed_from"])) for k, port in ports if port["fed_from"]]


def has_float(path):
    graphs = parse(path.read_bytes()).subgraphs
    return any("FLOAT" in operand.type for graph in graphs for operand in graph.operands)
