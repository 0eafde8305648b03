"""Collects the ONNX nodes that a Keras model is translated into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, helper

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.spec import Spec
from gatescope.formats.onnx.file import NodeDraft
from gatescope.graph.cut import Cut

OPSET = 17
END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class KerasTensor:
    """A tensor of the model. All are float32; so are masks, which hold 1 at real steps."""

    name: str
    rank: int
    mask: str | None = None  # shaped like the tensor without its last axis


@dataclass(frozen=True)
class LayerCall:
    """One use of a layer. Arguments are as the file has them, with `KerasTensor`s for tensors."""

    spec: Spec
    args: Sequence[Any]
    kwargs: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self) -> dict[str, Any]:
        return self.spec.config

    @property
    def inputs(self) -> list[KerasTensor]:
        return tensors_in(self.args)

    @property
    def x(self) -> KerasTensor:
        return self.inputs[0]

    @property
    def masks(self) -> list[str | None]:
        """For each input: the one given to the call, or else the one that it carries."""
        given = self.kwargs.get("mask")
        listed = given if isinstance(given, list) else [given]
        if all(mask is None for mask in listed):
            return [value.mask for value in self.inputs]
        if not all(isinstance(mask, KerasTensor | None) for mask in listed):
            raise UnsupportedError("a constant mask is not supported")
        return [mask and mask.name for mask in listed]

    @property
    def mask(self) -> str | None:
        return self.masks[0]

    @property
    def kept_mask(self) -> str | None:
        """The mask on the output of a layer that passes one on."""
        return self.mask if self.spec.version.passes_given_masks else self.x.mask

    @property
    def passed_mask(self) -> str | None:
        """The mask on the output of a recurrent or time-distributed layer."""
        return self.kept_mask if self.spec.version.recurrent_layers_pass_masks else None


def tensors_in(argument: Any) -> list[KerasTensor]:
    if isinstance(argument, dict):
        argument = [argument[key] for key in sorted(argument)]
    if isinstance(argument, list | tuple):
        return [value for part in argument for value in tensors_in(part)]
    return [argument] if isinstance(argument, KerasTensor) else []


class Builder:
    def __init__(self) -> None:
        self.draft = NodeDraft()
        self.cuts: list[Cut] = []
        self.notes: list[str] = []
        self.scope = ""  # the layer being translated, which ONNX Runtime's messages then name
        #: Tensors, with their masks, from which a layer has taken that mask.
        self.stripped: set[tuple[str, str | None]] = set()
        #: Of the masks that are not [batch, time], as for words within sentences.
        self.mask_ranks: dict[str, int] = {}
        self._count = 0

    def fresh(self) -> str:
        self._count += 1
        return f"{self.scope}/{self._count}"

    def op(self, operator: str, *operands: str | ArrayLike, **attributes: Any) -> str:
        """Add a node. Operands other than names become float32 constants."""
        names = [o if isinstance(o, str) else self._constant(o, np.float32) for o in operands]
        output = self.fresh()
        self.draft.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def integers(self, values: ArrayLike) -> str:
        return self._constant(values, np.int64)

    def _constant(self, values: ArrayLike, dtype: type[np.generic]) -> str:
        name = self.fresh()
        self.draft.store(name, np.asarray(values, dtype))
        return name

    def to_float(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def differs(self, x: str | float, y: str | float) -> str:
        return self.to_float(self.op("Not", self.op("Equal", x, y)))

    def unsqueeze(self, x: str, *axes: int) -> str:
        return self.op("Unsqueeze", x, self.integers(axes))

    def reduce(self, how: str, x: str, axes: Sequence[int], keep: bool = False) -> str:
        """`how` is Sum, Mean, Max or Min."""
        if how == "Sum":
            return self.op("ReduceSum", x, self.integers(axes), keepdims=int(keep))
        return self.op(f"Reduce{how}", x, axes=list(axes), keepdims=int(keep))

    def slice(
        self, x: str, axis: int, start: int | None = None, stop: int | None = None, step: int = 1
    ) -> str:
        """As Python's `x[start:stop:step]` along one axis."""
        first, last = (0, END) if step > 0 else (-1, -END)
        bounds = first if start is None else start, last if stop is None else stop, axis, step
        return self.op("Slice", x, *(self.integers([bound]) for bound in bounds))

    def pick(self, x: str, axis: int, index: int) -> str:
        return self.op("Gather", x, self.integers(index), axis=axis)

    def ones_like(self, x: str) -> str:
        return self.op("Expand", 1.0, self.op("Shape", x))


Translator = Callable[[Builder, LayerCall], KerasTensor | list[KerasTensor]]
