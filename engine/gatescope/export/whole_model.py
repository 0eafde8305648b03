"""The user's .tflite file with its edited layers written back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gatescope.checking.files import TfliteModelFile
from gatescope.checking.native import check_model
from gatescope.checking.results import Check
from gatescope.edits.settings import Settings
from gatescope.errors import UnsupportedError, WriteError
from gatescope.export.adapter_ops import without_copies
from gatescope.export.locking import io_changes, with_locked_io
from gatescope.export.loss import measure_loss
from gatescope.export.options import Content, ExportOptions
from gatescope.export.preflight import (
    KEEPS_STATE,
    as_written,
    check_on_data,
    check_sound,
    defects_of,
    runtime_to_check_in,
    stand_in_notes,
    target_of,
)
from gatescope.export.shapes import with_fixed_batch, with_inferred_shapes
from gatescope.export.splice import spliced
from gatescope.export.state import pairs_of, without_pairs
from gatescope.formats.tflite.extract import pruned, swapped
from gatescope.formats.tflite.file import TfliteFile
from gatescope.formats.tflite.pack import pack
from gatescope.graph.cut import Cut
from gatescope.graph.program import StatePair
from gatescope.host.installed_build import installed_build
from gatescope.host.litert_interpreters import Target, installed
from gatescope.layers import Layer
from gatescope.loading.tflite import read
from gatescope.loading.tflite.graph import TfliteGraph, TfliteProgram
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.runtimes import plan_layer
from gatescope.util.progress import Progress, portion

#: TFLite Micro's memory plan lists tensors by number, so it does not survive a rewrite.
_MEMORY_PLAN = "OfflineMemoryAllocation"


def whole_model(
    experiment: Experiment, settings: Settings, options: ExportOptions, progress: Progress
) -> Content:
    """The rewritten file, once it has passed its checks."""
    content = unchecked_model(experiment, settings, options, progress)
    if options.lock_io:
        settings = with_locked_io(experiment, settings)
    checks, notes = _checked(content.data, experiment, settings, portion(progress, 0.3, 0.8))
    loss = measure_loss(experiment, experiment.variant(settings), None, portion(progress, 0.8, 1))
    return replace(content, checks=tuple(checks), notes=(*content.notes, *notes), loss=loss)


def native_file(
    data: bytes, experiment: Experiment, settings: Settings, target: Target
) -> TfliteModelFile:
    """A file with the variant in the installed build's arithmetic. Own operators have only one."""
    stays = any(part.layer.own_operators for part in experiment.resolved(settings))
    runtime = None if stays else installed_build(target).runtime
    variant = experiment.variant(replace(settings, runtime=runtime))
    return TfliteModelFile(data, target, variant)


def unchecked_model(
    experiment: Experiment, settings: Settings, options: ExportOptions, progress: Progress
) -> Content:
    """The rewritten file, for a caller that runs it itself."""
    graph = experiment.model.graph
    if not isinstance(graph, TfliteGraph):
        why = " ".join(experiment.model.notes)
        raise UnsupportedError(f"the model can be exported one layer at a time only. {why}")
    asked = settings
    settings = with_locked_io(experiment, asked) if options.lock_io else asked
    variant = experiment.variant(settings)
    program = variant.program
    assert isinstance(program, TfliteProgram)
    layers, pairs, notes = _layers_to_write(graph, program, variant, options.fuse)
    removed = _removed_ports(graph, pairs)
    if removed and options.lock_io:
        raise UnsupportedError(f"the inputs and outputs cannot be locked. {removed[0]}")
    if settings != asked:
        notes.append("The edits of the input and output quantization were left out, to lock both.")
    for cut in program.cuts:
        if cut in layers or not cut.layer.origin.spelled_out:
            layer = layers.get(cut, cut.layer)
            notes += check_sound(layer, target_of(variant), edited=cut in layers)

    written = [layers.get(cut, cut.layer) for cut in program.cuts]
    notes += check_on_data(experiment, variant, written, edited=bool(layers))
    progress(0.2, "Rewriting the graph")
    file = graph.file
    if variant.what_if or layers:
        file, rewrite_notes = _rewritten(program, layers, pairs)
        notes += rewrite_notes
    data = pack(swapped(file, graph.entry))
    return Content(
        data,
        f"the whole model, {variant.label}",
        notes=(*variant.notes, *notes),
        io_changes=(*io_changes(experiment, settings), *removed),
    )


def _checked(
    data: bytes, experiment: Experiment, settings: Settings, progress: Progress
) -> tuple[list[Check], list[str]]:
    variant = experiment.variant(settings)
    runtime, notes = runtime_to_check_in(target_of(variant), variant.layers)
    notes = notes or stand_in_notes(settings.runtime, runtime)
    file = native_file(data, experiment, settings, runtime)
    check = check_model(file, experiment, portion(progress, 0.0, 0.5))
    if runtime == "tflm":
        return [check], notes
    micro, micro_notes = _check_in_micro_too(
        data, experiment, settings, portion(progress, 0.5, 1.0)
    )
    return [check, *micro], notes + micro_notes


def _check_in_micro_too(
    content: bytes, experiment: Experiment, settings: Settings, progress: Progress
) -> tuple[list[Check], list[str]]:
    """The check in TFLite Micro, or a note. A file for LiteRT need not pass it."""
    if not installed("tflm"):
        return [], []
    layers = read(content, {}).layers
    try:
        if any(layer.origin.spelled_out for layer in layers):
            return [], []
        for layer in layers:
            plan_layer(layer, "tflm")
        # Gatescope reproduces such defects, so the check would pass and say that all is well.
        if errors := [text for layer in layers for text in defects_of(layer, "tflm", "error")]:
            return [], [f"Do not use this file in TFLite Micro. {text}" for text in errors]
        file = native_file(content, experiment, settings, "tflm")
        return [check_model(file, experiment, progress)], []
    except (UnsupportedError, WriteError) as error:
        return [], [f"The file was not confirmed for TFLite Micro: {error}."]


def _removed_ports(graph: TfliteGraph, pairs: Sequence[StatePair]) -> list[str]:
    explicit = [pair for pair in pairs if pair.target in graph.file.main.inputs]
    tensors = [*(pair.target for pair in explicit), *(pair.source for pair in explicit)]
    names = ", ".join(graph.main.key(tensor) for tensor in tensors)
    sentence = f"The fused operators keep the state, so these inputs and outputs are gone: {names}."
    return [sentence] if names else []


def _layers_to_write(
    graph: TfliteGraph, program: TfliteProgram, variant: Variant, fuse: bool
) -> tuple[dict[Cut, Layer], list[StatePair], list[str]]:
    """The cuts that get new operators, the state pairs that those take over, and notes."""
    main, parts = program.file.main, variant.resolved
    has_flex = any(operator.label.startswith("Flex") for operator in main.operators)
    is_dequantized = any(
        old.type != new.type
        for old, new in zip(graph.file.main.operands, main.operands, strict=False)
    )
    edited = is_dequantized or any(part.what_if for part in parts)
    layers, pairs, notes = {}, [], []
    for cut, part in zip(program.cuts, parts, strict=True):
        layer = part.layer
        required = part.what_if or is_dequantized
        wanted = cut.layer.origin.spelled_out and fuse and (layer.kind == "lstm" or has_flex)
        if not (required or wanted):
            continue
        try:
            written, own = as_written(layer), pairs_of(main, cut, program.cuts, graph.pairs)
            if not (required or has_flex):
                check_sound(written, target_of(variant))
        except UnsupportedError as error:
            if required or has_flex:
                raise
            notes.append(f"{str(error).rstrip('.')}. Its operators are kept as they are.")
            continue
        if not edited and any(pair.target in main.inputs for pair in own):
            notes.append(f"{layer.id} stays unfused, to keep the model's state inputs and outputs.")
            continue
        layers[cut] = written
        pairs += [pair for pair in own if pair not in pairs]
    _check_shared_operators(program.cuts, layers)
    return layers, pairs, notes


def _check_shared_operators(cuts: Sequence[Cut], layers: Mapping[Cut, Layer]) -> None:
    for kept in (cut for cut in cuts if cut not in layers):
        for cut in layers:
            if kept.operators & cut.operators:
                raise UnsupportedError(
                    f"{cut.layer.id} shares its loop with {kept.layer.id}, which cannot be fused"
                )


def _rewritten(
    program: TfliteProgram, layers: Mapping[Cut, Layer], pairs: Sequence[StatePair]
) -> tuple[TfliteFile, list[str]]:
    file = program.file.with_main(spliced(program.file.main, layers))
    notes = []
    fused = [cut.layer.id for cut in layers if cut.layer.origin.spelled_out]
    file = without_pairs(file, pairs) if pairs else file
    file = pruned(file.with_main(without_copies(file.main)))
    if fused:
        file, batch_notes = with_fixed_batch(file, program.inputs)
        notes += [f"The fused operator now computes {', '.join(fused)}.", KEEPS_STATE, *batch_notes]
        if all(layer.precision != "int16x8" for layer in layers.values()):
            file = with_inferred_shapes(file)
    if _MEMORY_PLAN in file.metadata:
        metadata = {name: value for name, value in file.metadata.items() if name != _MEMORY_PLAN}
        file = replace(file, metadata=metadata)
        notes.append("The offline memory plan no longer fits the graph and was left out.")
    return file, notes
