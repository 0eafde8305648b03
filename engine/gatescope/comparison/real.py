"""Gatescope's numbers against those of a real runtime."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from gatescope.comparison.excerpts import Excerpt, count_excerpts, one_format
from gatescope.comparison.geometry import Slot, positions_in, survey
from gatescope.comparison.lines import signal_blocks
from gatescope.comparison.real_files import Stretch, WholeFile, running_file
from gatescope.comparison.results import Comparison
from gatescope.comparison.tally import Tally
from gatescope.comparison.tolerance import float_tolerance
from gatescope.edits.settings import Settings
from gatescope.errors import UnsupportedError
from gatescope.layers import RUNTIME_NAMES, Runtime
from gatescope.run.experiment import Experiment
from gatescope.util.progress import Progress, silent

_PACKAGES = {"litert": "ai-edge-litert", "tflm": "tflite-micro", "onnxruntime": "onnxruntime"}
_AROUND_THE_LAYERS = (
    "The first difference comes from an operator outside the recurrent layers. Gatescope runs "
    "those in LiteRT, and TFLite Micro's own may round otherwise."
)


def compare_real(
    experiment: Experiment,
    settings: Settings,
    tolerance: float | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Runs the shipped file, or else what an export would write, on all of the input."""
    from gatescope.comparison.real_layers import count_layers  # loads the formats' libraries

    progress(0.0, "Preparing the file")
    notes = []
    if any(part.runtime in ("nnapi", "armnn") for part in experiment.resolved(settings)):
        settings = replace(settings, runtime="litert")
        notes.append("NNAPI and Arm NN cannot be run here, so LiteRT's arithmetic was checked.")
    variant = experiment.variant(settings)
    tally = Tally(float_tolerance(variant.layers, tolerance))
    if file := running_file(experiment, settings, progress):
        _count_file(tally, experiment, file, progress)
        runtimes, notes = [file.runtime], [*notes, *file.notes]
    else:
        runtimes, layer_notes = count_layers(tally, experiment, settings, progress)
        notes += layer_notes
    if tally.is_empty:
        raise UnsupportedError(" ".join(["nothing can be run in a real runtime.", *notes]))
    names = (f"{RUNTIME_NAMES[name]} {version(_PACKAGES[name])}" for name in runtimes)
    result = tally.result("Gatescope", " with ".join(names), (*variant.notes, *notes))
    first = result.first
    if "tflm" in runtimes and first and (first.layer is None or first.stage == "input"):
        return replace(result, notes=(_AROUND_THE_LAYERS, *result.notes))
    return result


def _count_file(tally: Tally, experiment: Experiment, file: WholeFile, progress: Progress) -> None:
    done, data = 0, experiment.data

    def report(_: float, activity: str) -> None:
        progress(done / experiment.episodes, activity)

    for stretch in file.stretches:
        part = experiment.on(data.subset(range(done, done + stretch.episodes), experiment.carry))
        excerpts = list(_excerpts(stretch, survey(part, file.variant, report), file.runtime))
        count_excerpts(tally, signal_blocks(part, file.variant, done * data.rows, report), excerpts)
        done += stretch.episodes


def _excerpts(stretch: Stretch, slots: Mapping[str, Slot], runtime: Runtime) -> Iterator[Excerpt]:
    for key, tensor in stretch.tensors.items():
        slot, geometry = slots[key], slots[key].geometry
        if tensor.data.size != geometry.lines * slot.width:
            raise UnsupportedError(
                f"{RUNTIME_NAMES[runtime]} gives {tensor.data.size:,} values of {key}, and "
                f"Gatescope {geometry.lines * slot.width:,}"
            )
        order = geometry.grids[0] if slot.runner else np.arange(geometry.lines)
        lines = tensor.reshaped(-1, slot.width)
        yield Excerpt(slot, one_format(lines), (positions_in(order, geometry.lines),))
