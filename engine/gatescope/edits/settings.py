"""What the user asks for: whose arithmetic, which precision, and which edits."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, cast, get_args

from gatescope.layers import Precision, Runtime

EditValue = bool | int | float | str
#: Flat, as on the command line: {"layer0.cifg": True, "output0.scale": 0.05}.
Edits = Mapping[str, EditValue]
StateMode = Literal["reset", "carry"]
#: What can be asked for. Only a file can make a layer uint8.
PRECISION_CHOICES = ("shipped", *(name for name in get_args(Precision) if name != "uint8"))


@dataclass(frozen=True)
class Settings:
    runtime: Runtime | None = None  # None is the format's own
    precision: Precision | Literal["shipped"] = "shipped"
    edits: Edits = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.runtime, self.precision, frozenset(self.edits.items())))

    def edited(self, changes: Mapping[str, EditValue | None]) -> "Settings":
        """With these edits set, and those given as None removed."""
        merged = {**self.edits, **changes}
        return replace(self, edits={k: v for k, v in merged.items() if v is not None})

    def precision_of(self, layer: str) -> Precision | Literal["shipped"]:
        """What is asked of "layer0": its own edit, else the model's precision."""
        return cast(Precision, self.edits.get(f"{layer}.precision", self.precision))

    def edits_of(self, owner: str) -> Edits:
        """The edits of "layer0" or "output0", without that prefix."""
        prefix = f"{owner}."
        return {k.removeprefix(prefix): v for k, v in self.edits.items() if k.startswith(prefix)}


def as_options(edits: Mapping[str, EditValue | None]) -> list[str]:
    """Edits on the command line. Nine digits name a float32 exactly."""
    options = []
    for key, value in edits.items():
        text = f"{value:.9g}" if isinstance(value, float) else value
        options.append(f"(without {key})" if value is None else f"--set {key}={text}")
    return options
