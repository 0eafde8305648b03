"""The stages of Arm NN's QLstm, read from its kernel's working rows."""

from gatescope.inspection.stage import RecordedStep, Stage
from gatescope.kernels.integer import armnn_qlstm as rows
from gatescope.layers import Saturation, sum_of
from gatescope.runtimes.integer.armnn_qlstm import ArmnnPlan
from gatescope.runtimes.integer.buffers import GATE_NUMBERS


def walk_armnn(recorded: RecordedStep, plan: ArmnnPlan) -> None:
    """Add the step's stages. Each one's saturation includes that of its signal's earlier ones."""
    cell, work = recorded.cell, plan.last_step(recorded.x[None, None], recorded.state)

    def add(row: int, key: str, signal: str, step: str, operation: str) -> None:
        index, quantization = recorded.index(signal), plan.row_formats[row]
        value = float(work.values[row, index])
        code = round(value / quantization.scale) + quantization.zero_point
        saturation = Saturation(int(work.events[row, index]))
        recorded.stages.append(
            Stage(key, signal, step, operation, value, code, quantization, saturation)
        )

    def gate(name: str) -> None:
        k, signal = GATE_NUMBERS[name], sum_of(name)
        each = "rounded after each term"
        add(rows.AFTER_INPUT + k, f"{name}.input", signal, "accumulate", f"W·x, {each}")
        add(rows.AFTER_STATE + k, f"{name}.linear", signal, "accumulate", f"+ R·h, {each}")
        if cell.gates[name].peephole is not None:
            key = f"{name}.raw_sum" if cell.layer_norm else signal
            add(rows.AFTER_PEEPHOLE + k, key, signal, "add", "+ p·c")
        if cell.layer_norm:
            operation = "less the mean, over the deviation"
            add(rows.NORMALIZED + k, f"{name}.normalized", signal, "normalize", operation)
            add(rows.GAINED + k, f"{name}.gained", signal, "multiply", "× the gain")
            recorded.add_signal(signal, "add", "+ the bias")
        else:
            recorded.add_signal(signal, "read", "the bias is dropped")
        recorded.add_signal(name, "activate", "tanh" if name == "candidate" else "sigmoid")

    for name in ("input_gate", "forget_gate", "candidate")[cell.cifg :]:
        gate(name)
    if cell.cifg:
        recorded.add_signal("input_gate_sum", "tie", "the forget sum, negated")
        recorded.add_signal("input_gate", "tie", "1 − f")
    add(rows.KEPT, "cell.kept", "cell", "multiply", "f·c")
    if cell.cell_clip:
        add(rows.UNCLIPPED_CELL, "cell.unclipped", "cell", "add", "+ i·g")
        recorded.add_signal("cell", "clip", f"clip to ±{cell.cell_clip:g}")
    else:
        recorded.add_signal("cell", "add", "+ i·g")
    gate("output_gate")
    add(rows.CELL_TANH, "cell.activated", "hidden", "activate", "tanh")
    recorded.add_signal("hidden", "multiply", "o·tanh(c)")
    if recorded.output is None:
        return
    if cell.projection is not None:
        operation = "b + P·m, rounded after each term"
        add(rows.PROJECTED, "output.unclipped", "output", "accumulate", operation)
    clip = (
        f", clip to ±{cell.projection_clip:g}" if cell.projection and cell.projection_clip else ""
    )
    recorded.add_signal("output", "clamp", f"round to the output's format{clip}")
