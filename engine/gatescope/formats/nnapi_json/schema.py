"""The JSON structure, and its operands as tensors."""

import math
from typing import Any, Literal

import msgspec
import numpy as np

from gatescope.errors import ModelError
from gatescope.formats.limits import check_shape
from gatescope.layers import Quantization, Runtime, Tensor

VERSION = 1

#: TENSOR_INT64, for the biases of int16x8, is the only type that NNAPI lacks.
_DTYPES = {
    "TENSOR_FLOAT32": "float32",
    "TENSOR_FLOAT16": "float16",
    "TENSOR_QUANT8_ASYMM": "uint8",
    "TENSOR_QUANT8_ASYMM_SIGNED": "int8",
    "TENSOR_QUANT8_SYMM": "int8",
    "TENSOR_QUANT16_SYMM": "int16",
    "TENSOR_INT32": "int32",
    "TENSOR_INT64": "int64",
    "FLOAT32": "float32",
    "FLOAT16": "float16",
    "INT32": "int32",
    "BOOL": "uint8",
}

Operation = Literal[
    "LSTM",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "RNN",
    "UNIDIRECTIONAL_SEQUENCE_RNN",
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "QUANTIZED_LSTM",
    "QUANTIZED_16BIT_LSTM",
]


class JsonOperand(msgspec.Struct, frozen=True):
    type: str
    shape: list[int]
    name: str = ""
    scale: float = 0.0
    zero_point: int = 0
    data: list[Any] | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.type not in _DTYPES:
            raise ModelError(f"operand '{self.name}' has the unknown type {self.type}")
        return np.dtype(_DTYPES[self.type])

    @property
    def quantization(self) -> Quantization | None:
        dtype = self.dtype
        if dtype.kind == "f" or not self.type.startswith("TENSOR_"):
            return None
        bits, signed = 8 * dtype.itemsize, dtype.kind == "i"
        return Quantization(self.scale, self.zero_point, bits=bits, signed=signed)

    def tensor(self) -> Tensor:
        check_shape(self.name, self.shape)
        count = None if self.data is None else len(self.data)
        if count != math.prod(self.shape) or min(self.shape, default=0) < 0:
            found = "no data" if count is None else f"{count} values"
            raise ModelError(f"operand '{self.name}' has the shape {self.shape} but {found}")
        values = np.array(self.data)
        if values.ndim != 1 or values.dtype.kind not in "fiub":
            raise ModelError(f"operand '{self.name}' must hold a flat list of numbers")
        with np.errstate(all="ignore"):
            stored = values.astype(self.dtype)
        if not (np.isfinite(stored) if stored.dtype.kind == "f" else stored == values).all():
            raise ModelError(f"operand '{self.name}' holds values that {self.type} cannot")
        return Tensor(stored.reshape(self.shape), self.quantization, self.name)


class Description(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fields from `version` on are Gatescope's own."""

    op: Operation
    inputs: list[JsonOperand | None]
    outputs: list[JsonOperand]
    source: str = ""
    licence: str = ""
    note: str = ""
    steps: int | None = None
    tolerance: dict[str, float] = {}
    version: int | None = None
    runtime: Runtime | None = None  # whose arithmetic gave the outputs
    asymmetric_inputs: bool = False  # of a hybrid layer
    #: Set where `steps` stand for one sequence operator, whose quirks depend on its layout.
    time_major: bool | None = None


class _Versioned(msgspec.Struct):
    version: int = VERSION


def decode(text: str) -> Description:
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) > VERSION:
            raise ModelError(f"it has format version {version}; update Gatescope to open it")
        return msgspec.json.decode(text, type=Description)
    except msgspec.ValidationError as error:
        raise ModelError(f"this JSON is not an operator description: {error}") from error
    except msgspec.DecodeError as error:
        raise ModelError(f"the file is damaged or truncated: {error}") from error
