"""A model and its reference, with all that is known of them before there is any data."""

from dataclasses import replace

from gatescope.edits.keys import checked_edits
from gatescope.edits.resolve import Resolved
from gatescope.edits.settings import Settings
from gatescope.errors import EditError
from gatescope.graph.model import Model
from gatescope.graph.program import Rest
from gatescope.layers import Quantization
from gatescope.run.source_match import match_layers
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.memo import Memo


class PreparedModel:
    """A model whose reference has been checked. Experiments on any data may share it.

    Raises `ModelError` unless the reference is the model's source.
    """

    def __init__(self, model: Model, reference: Model | None = None) -> None:
        #: For each layer: how its weights and options differ from its source's.
        self.mistakes = match_layers(model, reference) if reference else ((),) * len(model.layers)
        self.model, self.reference = model, reference
        #: As `Program.formats`, in the file.
        self.shipped_formats = model.graph.program(model.layers, "shipped", {}).formats
        outputs = (f"output{j}" for j in range(len(model.graph.outputs)))
        self._format_owners = list(dict.fromkeys((*self.shipped_formats, *outputs)))
        self._runners = Memo(32)

    def checked(self, settings: Settings) -> Settings:
        """The settings with their edits converted. Raises `EditError`; computes nothing."""
        edits = checked_edits(settings.edits, self.model.layers, self._format_owners)
        return replace(settings, edits=edits)

    def runner(self, part: Resolved) -> LayerRunner:
        key = part.layer, part.runtime
        return self._runners.get(key, lambda: LayerRunner(*key))

    def rest_under(self, settings: Settings) -> Rest:
        """The other operators stay as shipped while every layer keeps its precision."""
        asked = ((settings.precision_of(layer.id), layer) for layer in self.model.layers)
        is_kept = all(precision in ("shipped", layer.precision) for precision, layer in asked)
        return "shipped" if is_kept else "float"

    def unused_format_edits(self, settings: Settings) -> tuple[str, ...]:
        """A note on the edits outside the layers, if any, for a variant without those formats."""
        keys = ", ".join(k for k in settings.edits if k.partition(".")[0] in self._format_owners)
        return (f"These edits have no effect at this precision: {keys}.",) if keys else ()

    def edited_formats(self, settings: Settings) -> dict[str, Quantization]:
        """The formats outside the layers that the settings change."""
        formats = {}
        for owner in self._format_owners if self.rest_under(settings) == "shipped" else ():
            if not (edits := settings.edits_of(owner)):
                continue
            if (shipped := self.shipped_formats.get(owner)) is None:
                raise EditError(f"{owner}.{next(iter(edits))}", "this output is not quantized")
            scale = float(edits.get("scale", shipped.scale))
            zero_point = int(edits.get("zero_point", shipped.zero_point))
            lowest, highest = (0, 0) if shipped.bits == 16 else shipped.limits
            if not lowest <= zero_point <= highest:
                raise EditError(f"{owner}.zero_point", f"must be from {lowest} to {highest}")
            edited = replace(shipped, scale=scale, zero_point=zero_point)
            if edited != shipped:
                formats[owner] = edited
        return formats
