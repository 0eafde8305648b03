"""A quantized model as C++ source, with a header that has all that its firmware needs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gatescope.export.c_text import array_lines, comment_text, declaration_of, string_lines
from gatescope.export.quantized.c_front_end import front_end_lines
from gatescope.export.quantized.request import PortFormat, QuantizeReport
from gatescope.formats.tflite.parse import parse
from gatescope.layers import Array

#: TFLite Micro's names for operators, where they are not the schema's in title case.
_ADDERS = {
    "AVERAGE_POOL_2D": "AveragePool2D",
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "MAX_POOL_2D": "MaxPool2D",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}

_HEADER = """\
/* A quantized model from Gatescope: {summary}.
 *
 * real = SCALE * (code - ZERO_POINT). Ports are numbered as the interpreter numbers them.
 * Ports may share memory, so copy the outputs out before writing any input.
 * The golden arrays hold {calls} of the model from its initial state, one after the other.
 */
#ifndef {macro}_H_
#define {macro}_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

extern const unsigned char {name}_model[];
extern const unsigned int {name}_model_size;

{body}
#ifdef __cplusplus
}}
#endif

#endif
"""


def c_name(stem: str) -> str:
    name = re.sub(r"[^0-9A-Za-z]+", "_", stem).strip("_").lower()
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def c_files(
    header_name: str,
    content: bytes,
    report: QuantizeReport,
    summary: str,
    calls: int,
    arrays: Mapping[str, Array],
    front_end: Mapping[str, Any],
    classes: Sequence[str],
) -> tuple[bytes, bytes]:
    """The source and its header. `arrays` are golden values and initial states, by name."""
    name = c_name(header_name.removesuffix(".h"))
    macro = name.upper()
    lines = [*_interpreter(macro, report), *_ports(macro, report.inputs, report.outputs)]
    declared, defined = front_end_lines(name, front_end)
    if classes:
        table = string_lines(f"{name}_class_names", classes)
        lines += ["", "/* The scores' classes, in the order stated or else alphabetical. */"]
        lines += [f"#define {macro}_CLASSES {len(classes)}", declaration_of(table)]
        defined += ["", *table]
    lines += [*declared, "", f"#define {macro}_GOLDEN_CALLS {calls}"]
    definitions = [
        *array_lines("alignas(16) const", f"{name}_model", np.frombuffer(content, np.uint8))
    ]
    definitions.append(f"const unsigned int {name}_model_size = {len(content)};")
    for key, values in arrays.items():
        array = list(array_lines("const", f"{name}_{key}", values))
        lines.append(declaration_of(array))
        definitions += ["", *array]
    counted = "one call" if calls == 1 else f"{calls} calls"
    body = "\n".join(lines) + "\n"
    header = _HEADER.format(
        summary=comment_text(summary), calls=counted, name=name, macro=macro, body=body
    )
    source = "\n".join([f'#include "{header_name}"', "", *definitions, *defined, ""])
    return source.encode(), header.encode()


def port_constants(stem: str, inputs: Sequence[PortFormat], outputs: Sequence[PortFormat]) -> str:
    """The ports' part of a header, to paste into firmware. It is empty if none holds codes."""
    if all(port.scale is None for port in (*inputs, *outputs)):
        return ""
    lines = _ports(c_name(stem).upper(), inputs, outputs)
    return "\n".join(("/* real = SCALE * (code - ZERO_POINT) */", *lines, ""))


def file_constants(path: Path) -> str:
    """The `port_constants` of a .tflite file, as it lies on disk."""
    main = parse(path.read_bytes()).main
    inputs, outputs = (
        [PortFormat.of(main, t) for t in side] for side in (main.inputs, main.outputs)
    )
    return port_constants(path.stem, inputs, outputs)


def _interpreter(macro: str, report: QuantizeReport) -> Iterator[str]:
    if report.arena_bytes is not None:
        yield "/* The smallest arena that worked on a 64-bit host, with the reference kernels."
        yield " * CMSIS-NN adds scratch buffers: start larger, then read arena_used_bytes(). */"
        yield f"#define {macro}_ARENA_BYTES {report.arena_bytes}"
        yield ""
    yield f"/* tflite::MicroMutableOpResolver<{macro}_OPERATORS> resolver;"
    yield f" * {macro}_ADD_OPERATORS(resolver); */"
    yield f"#define {macro}_OPERATORS {len(report.operators)}"
    yield f"#define {macro}_ADD_OPERATORS(resolver) \\"
    yield "    do { \\"
    for operator in report.operators:
        adder = _ADDERS.get(operator) or operator.title().replace("_", "")
        yield f"        (resolver).Add{adder}(); \\"
    yield "    } while (0)"


def _ports(
    macro: str, inputs: Sequence[PortFormat], outputs: Sequence[PortFormat]
) -> Iterator[str]:
    for side, ports in (("INPUT", inputs), ("OUTPUT", outputs)):
        for number, port in enumerate(ports):
            yield from _port(f"{macro}_{side}{number}", port, outputs)


def _port(macro: str, port: PortFormat, outputs: Sequence[PortFormat]) -> Iterator[str]:
    yield ""
    yield f"/* {comment_text(port.name)}: {port.dtype} {list(port.shape)} */"
    yield f"#define {macro}_SIZE {int(np.prod(port.shape))}"
    if port.scale is not None:
        yield f"#define {macro}_SCALE {np.float32(port.scale):.9e}f"
        yield f"#define {macro}_ZERO_POINT ({port.zero_point})"
    if port.fed_from is not None:
        source = [output.name for output in outputs].index(port.fed_from)
        yield "/* A state: first its initial array, then this output after each call. */"
        yield f"#define {macro}_FED_FROM_OUTPUT {source}"
