"""Chooses a file, runs it in the real runtimes, and only then saves it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from gatescope.checking.native import check_model
from gatescope.checking.results import Check
from gatescope.compatibility import forgotten_state
from gatescope.compatibility.operators import overflow_risk, refused_operator
from gatescope.edits.settings import Settings
from gatescope.errors import UnsupportedError, WriteError
from gatescope.export.locking import io_changes, locked_port_type
from gatescope.export.loss import measure_loss
from gatescope.export.options import Content
from gatescope.export.preflight import (
    KEEPS_STATE,
    check_sound,
    native_of,
    stand_in_notes,
    target_of,
)
from gatescope.export.quantized.c_array import c_files
from gatescope.export.quantized.candidates import Candidates, UncheckedFile
from gatescope.export.quantized.file import macs_per_step, operator_names
from gatescope.export.quantized.native import QuantizedFile, smallest_arena
from gatescope.export.quantized.request import (
    C_SUFFIXES,
    PortFormat,
    QuantizeReport,
    QuantizeRequest,
    SizePoint,
)
from gatescope.host.installed_build import installed_build
from gatescope.host.litert_interpreters import Target, installed
from gatescope.layers import RUNTIME_NAMES, Array, Runtime
from gatescope.lowering.operations import LeftInFloat
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.util.files import atomic_path
from gatescope.util.progress import Progress, portion

_GOLDEN_CALLS = 8  # of a model that streams
_SOFTMAX = "The runtimes' SOFTMAX operators can differ by one code; all else gives the same codes."
_SINGLE_ROUNDING = "The golden outputs of a C array are those of a build that rounds twice."
_LOOP = (
    "The layers are loops. TFLite Micro has had their DYNAMIC_UPDATE_SLICE only since November "
    "2025, and copies the sequence at every step: for a microcontroller, try --streaming."
)
_LOOP_OF_STATES = (
    "The layers are loops, for which TFLite Micro copies the sequence at every step: for a "
    "microcontroller, try --streaming."
)


def destinations(path: Path) -> tuple[Path, ...]:
    """The files that are written for this name."""
    if path.suffix.lower() in C_SUFFIXES:
        if not set(path.name).isdisjoint('"\\\n'):
            raise WriteError(f"{path}: no #include line can hold this name")
        return path, path.with_suffix(".h")
    if path.suffix.lower() != ".tflite":
        raise WriteError(f"{path}: name a .tflite file, or a .cc file for a C array")
    return (path,)


def size_points(
    experiment: Experiment, settings: Settings, request: QuantizeRequest, progress: Progress
) -> Iterator[SizePoint]:
    """Every file that `min_sqnr` can choose, as each is found."""
    progress(0.0, "Calibrating")
    return (point for point, _, _ in Candidates(experiment, settings, request).ladder(progress))


def quantize(
    experiment: Experiment,
    settings: Settings,
    request: QuantizeRequest,
    paths: Sequence[Path],
    progress: Progress,
) -> QuantizeReport:
    """Write all of `paths`, or none unless everything succeeds."""
    report, contents = _made(experiment, settings, request, paths, progress)
    progress(1.0, "Saving")
    with ExitStack() as stack:
        for path, content in zip(paths, contents, strict=True):
            stack.enter_context(atomic_path(path)).write_bytes(content)
    return report


def portable_model(
    experiment: Experiment, settings: Settings, lock_io: bool, progress: Progress
) -> Content:
    """The file that `quantize` writes by default, as an export."""
    request = QuantizeRequest(io=locked_port_type(experiment.model) if lock_io else None)
    report, (data,) = _made(experiment, settings, request, (), portion(progress, 0, 0.9))
    changes = () if lock_io else io_changes(experiment, settings)
    loss = measure_loss(experiment, experiment.variant(settings), None, portion(progress, 0.9, 1))
    return Content(data, "the whole model, portable", report.checks, report.notes, changes, loss)


def portable_file(experiment: Experiment, settings: Settings, runtime: Target) -> QuantizedFile:
    """The default file, for a caller that runs it itself."""
    candidates = Candidates(experiment, settings, QuantizeRequest())
    if len(candidates.calls) < len(experiment.data.groups):
        raise UnsupportedError("a file takes sequences of one length")
    return _running(candidates, candidates.make(candidates.first), runtime)


def _made(
    experiment: Experiment,
    settings: Settings,
    request: QuantizeRequest,
    paths: Sequence[Path],
    progress: Progress,
) -> tuple[QuantizeReport, list[bytes]]:
    progress(0.0, "Calibrating")
    candidates, points = Candidates(experiment, settings, request), []
    for point, choice, score in candidates.ladder(portion(progress, 0.2, 0.7)):  # noqa: B007
        points.append(point)
        if request.min_sqnr is None or point.sqnr_db >= request.min_sqnr:
            break
    if not np.isfinite([score.reference_energy, score.error_energy]).all():
        raise WriteError("the model's outputs are not all finite on this data")
    progress(0.7, "Writing the file")
    chosen = candidates.make(choice)
    groups = experiment.data.groups if candidates.one_step else candidates.calls
    fitting = experiment.on_part(replace(experiment.data, groups=groups, truth=None))
    checks, notes = _checked(candidates, chosen, fitting, portion(progress, 0.75, 0.95))
    progress(0.95, "Measuring the arena")
    runs_in_micro = any(check.runtime == "tflm" for check in checks)
    inputs, outputs = _formats(chosen)
    steps = chosen.outline.graph.operands[chosen.outline.cuts[0].inputs[0].tensor].shape[2]
    report = QuantizeReport(
        tuple(paths),
        len(chosen.content),
        request,
        tuple(f"{layer.title} {layer.precision}" for layer in chosen.variant.layers),
        candidates.edits(choice).edits,
        score,
        candidates.is_held_out,
        operator_names(chosen.file),
        macs_per_step(chosen.file, steps),
        smallest_arena(chosen.content) if runs_in_micro else None,
        inputs,
        outputs,
        tuple(checks),
        tuple(points),
        (*_notes(candidates, chosen), *notes),
    )
    contents = [chosen.content]
    if len(paths) > 1:
        native = native_of(target_of(chosen.variant)) if runs_in_micro else "litert"
        calls, arrays = _golden(_running(candidates, chosen, native), fitting)
        summary = f"{experiment.model.name}, {request.precision}"
        of_data = experiment.data.front_end, experiment.data.classes
        contents = [
            *c_files(paths[1].name, chosen.content, report, summary, calls, arrays, *of_data)
        ]
    return report, contents


def _running(candidates: Candidates, chosen: UncheckedFile, runtime: Target) -> QuantizedFile:
    """The file, with the variant that has this runtime's arithmetic."""
    choice, written = chosen.choice, chosen.outline.graph
    variant: Variant = candidates.variant(
        replace(choice, settings=replace(choice.settings, runtime=installed_build(runtime).runtime))
    )
    places = chosen.places
    by_key = {written.key(tensor): places[tensor] for tensor in places}
    return QuantizedFile(
        chosen.content,
        chosen.file,
        runtime,
        variant,
        [by_key[port.name] for port in variant.program.inputs],
        [by_key[port.name] for port in variant.program.outputs],
        [(places[p.source], places[p.target], p.feedback(written)) for p in chosen.outline.pairs],
        candidates.one_step,
    )


def _checked(
    candidates: Candidates, chosen: UncheckedFile, experiment: Experiment, progress: Progress
) -> tuple[list[Check], list[str]]:
    """The runtimes that reproduce the file, and notes on any that cannot run it."""
    layers, names = chosen.variant.layers, operator_names(chosen.file)
    is_portable = all(layer.precision == "portable" for layer in layers) and not (
        chosen.choice.widths.bits == 8 or _left_in_float(candidates)
    )
    needs_micro = any(layer.precision == "int16x8" for layer in layers)
    first: Target = "tflm" if needs_micro else "litert"
    target = target_of(chosen.variant)
    notes = _within_limits(candidates, chosen, target)
    checks = [
        check_model(_running(candidates, chosen, first), experiment, portion(progress, 0, 0.5))
    ]
    if not installed("tflm"):
        notes.append("TFLite Micro is not installed, so the file was not run there.")
    elif not needs_micro:
        try:
            micro = _running(candidates, chosen, "tflm")
            checks.append(check_model(micro, experiment, portion(progress, 0.5, 1)))
        except (UnsupportedError, WriteError) as error:
            if is_portable or native_of(target) == "tflm":
                raise
            notes.append(f"This file is not for TFLite Micro: {error}.")
    for check in checks:
        may_differ = "SOFTMAX" in names or chosen.choice.widths.ports == "float32"
        is_known = installed_build(check.runtime).is_known
        if is_portable and check.max_error and is_known and not may_differ:
            raise WriteError(f"{RUNTIME_NAMES[check.runtime]} computes other codes than Gatescope")
    if installed(native := native_of(target)):
        notes += stand_in_notes(chosen.choice.settings.runtime, native)
    notes += [_SINGLE_ROUNDING] * (target == "cmsis-nn-single-rounding")
    return checks, notes + [_SOFTMAX] * (is_portable and "SOFTMAX" in names)


def _within_limits(candidates: Candidates, chosen: UncheckedFile, target: Runtime) -> list[str]:
    """Refuse a file that the target would not run or would get wrong, and return any warnings."""
    fused = [layer for layer in chosen.variant.layers if layer.precision != "portable"]
    carried = candidates.scorer.experiment.carried_layers
    streamed = [layer for layer in fused if candidates.one_step or layer.index in carried]
    if finding := forgotten_state(streamed, target):
        raise UnsupportedError(f"{finding.message} Choose the portable precision.")
    if refusal := refused_operator(chosen.file.subgraphs, target):
        raise UnsupportedError(f"{RUNTIME_NAMES[target]} would refuse the file. {refusal}")
    notes = [note for layer in fused for note in check_sound(layer, target)]
    return [*notes, *filter(None, [overflow_risk(chosen.file.subgraphs, target)])]


def _left_in_float(candidates: Candidates) -> list[str]:
    operations = (operator.options for operator in candidates.sketch.operators)
    return [each.part.operators[0].label for each in operations if isinstance(each, LeftInFloat)]


def _notes(candidates: Candidates, chosen: UncheckedFile) -> Iterator[str]:
    if not candidates.is_held_out:
        yield "There is too little data to hold any out, so the figures are on calibration data."
    yield from candidates.notes
    yield from chosen.variant.notes
    names = operator_names(chosen.file)
    if left := _left_in_float(candidates):
        yield f"These operators were left in float: {', '.join(dict.fromkeys(left))}."
    if any(layer.precision != "portable" for layer in chosen.variant.layers):
        yield KEEPS_STATE
    if "WHILE" in names and candidates.can_stream():
        yield _LOOP if "DYNAMIC_UPDATE_SLICE" in names else _LOOP_OF_STATES
    if any(pair.initial is not None and pair.initial.any() for pair in chosen.outline.pairs):
        yield "A state does not start at zero. The header of a .cc file has its first codes."


def _formats(chosen: UncheckedFile) -> tuple[tuple[PortFormat, ...], tuple[PortFormat, ...]]:
    main, places = chosen.file.main, chosen.places
    sources = {places[pair.target]: places[pair.source] for pair in chosen.outline.pairs}
    inputs = tuple(PortFormat.of(main, tensor, sources.get(tensor)) for tensor in main.inputs)
    return inputs, tuple(PortFormat.of(main, tensor) for tensor in main.outputs)


def _golden(file: QuantizedFile, experiment: Experiment) -> tuple[int, dict[str, Array]]:
    """How many calls the first sequence takes, and its inputs and the runtime's outputs."""
    count = _GOLDEN_CALLS if experiment.carry else 1
    trip = file.trip(experiment, {name: x[:count] for name, x in experiment.data.groups[0].items()})
    main, results, arrays = file.file.main, file.run(trip), {}
    for number, tensor in enumerate(main.inputs):
        if any(target == tensor for _, target, _ in file.states):
            arrays[f"initial_input{number}"] = trip.inputs[tensor][0]
        else:
            arrays[f"golden_input{number}"] = trip.inputs[tensor]
    states = {source for source, _, _ in file.states} - {*file.outputs[:1]}
    for number, tensor in enumerate(main.outputs):
        if tensor not in states:
            arrays[f"golden_output{number}"] = results[tensor]
    return trip.count, arrays
