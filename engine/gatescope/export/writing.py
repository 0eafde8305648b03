"""Chooses the kind of export, and writes its file once it has passed its checks."""

from pathlib import Path

from gatescope.edits.settings import Settings
from gatescope.errors import WriteError
from gatescope.export.options import KINDS, Content, ExportKind, ExportOptions, ExportReport
from gatescope.run.experiment import Experiment
from gatescope.util.files import write_atomically
from gatescope.util.progress import Progress, silent

_GENERATED = (
    "The input was a generated signal. Anything calibrated or fitted on it may not suit real data; "
    "give the model's real input."
)


def export(
    experiment: Experiment,
    settings: Settings,
    path: Path,
    options: ExportOptions | None = None,
    progress: Progress = silent,
) -> ExportReport:
    """Write a file of the kind that its name asks for, or nothing unless everything succeeds."""
    options = options or ExportOptions()
    kind = _kind(is_written_whole(experiment, settings), path, options)
    _check_destination(experiment, path, options)
    if options.layer is not None and options.layer not in range(len(experiment.model.layers)):
        last = len(experiment.model.layers) - 1
        raise WriteError(f"there is no layer {options.layer}; the model has layers 0 to {last}")
    progress(0.0, "Preparing the layers")
    content = _content(kind, experiment, experiment.checked(settings), options, progress)
    progress(1.0, "Writing the file")
    write_atomically(path, content.data)
    notes = content.notes
    if experiment.data.generated and experiment.variant(settings).what_if:
        notes = (_GENERATED, *notes)
    size = len(content.data)
    return ExportReport(
        path, kind, size, content.summary, content.checks, notes, content.io_changes, content.loss
    )


def is_written_whole(experiment: Experiment, settings: Settings) -> bool:
    """Whether a .tflite export holds the whole model, and not one layer, unless asked otherwise."""
    return experiment.model.format == "tflite" or settings.precision == "portable"


def _kind(is_whole: bool, path: Path, options: ExportOptions) -> ExportKind:
    kinds = [kind for kind, (suffix, _) in KINDS.items() if suffix == path.suffix.lower()]
    if not kinds:
        known = ", ".join(dict.fromkeys(suffix for suffix, _ in KINDS.values()))
        raise WriteError(f"{path}: the name must end in one of {known}")
    return kinds[0] if options.layer is None and is_whole else kinds[-1]


def _check_destination(experiment: Experiment, path: Path, options: ExportOptions) -> None:
    if not path.parent.is_dir():
        raise WriteError(f"{path}: the folder does not exist")
    models = (experiment.model, experiment.reference_model)
    sources = [model.path for model in models if model and model.path and model.path.exists()]
    if path.exists() and any(map(path.samefile, sources)) and not options.overwrite_source:
        raise WriteError(
            f"{path}: this is the source model; choose another name, or ask to overwrite it "
            "(--overwrite-source)"
        )


def _content(
    kind: ExportKind,
    experiment: Experiment,
    settings: Settings,
    options: ExportOptions,
    progress: Progress,
) -> Content:
    # Each writer is imported on demand, with the library behind it.
    if kind == "model" and settings.precision == "portable":
        from gatescope.export.quantized.writing import portable_model

        return portable_model(experiment, settings, options.lock_io, progress)
    if kind == "model":
        from gatescope.export.whole_model import whole_model

        return whole_model(experiment, settings, options, progress)
    if kind == "layer":
        from gatescope.export.one_layer import tflite_layer

        return tflite_layer(experiment, settings, options.layer, progress)
    if kind == "onnx":
        from gatescope.export.onnx_layer import onnx_layer

        return onnx_layer(experiment, settings, options.layer)
    if kind == "operator":
        from gatescope.export.operator_layer import operator_layer

        return operator_layer(experiment, settings, options.layer, options.sequence)
    from gatescope.export.vector_files import vector_file

    return vector_file(kind, experiment, settings, options, progress)
