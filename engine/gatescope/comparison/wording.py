"""A comparison in plain sentences and table rows, for the command line and the window."""

from collections.abc import Iterator

from gatescope.checking.results import Comparison, Divergence, Match, SideValue, SignalDifference
from gatescope.layers import RUNTIME_NAMES
from gatescope.layers.metrics import format_db
from gatescope.util.text import counted, percent

COLUMNS = ("Signal", "Differing", "Max codes", "Max error", "First at")
_LEGEND = "Places are sequence, step and unit, from 0."
_STATES = {"carry": "carried from call to call", "reset": "reset before each call"}


def verdict(comparison: Comparison) -> str:
    sides = f"{comparison.ours} and {comparison.theirs}"
    if comparison.first is not None:
        return f"{sides} first differ at {place(comparison.first)}."
    values = counted(sum(signal.values for signal in comparison.signals), "value")
    extent = f"{values} of {counted(comparison.sequences, 'sequence')}"
    if worst := max(signal.max_error for signal in comparison.signals):
        return f"{sides} agree within {worst:.2g} on {extent}."
    return f"{sides} agree exactly on {extent}."


def place(at: Divergence) -> str:
    row, layer = f", row {at.row}" * (at.row > 0), f", layer {at.layer}" * (at.layer is not None)
    return f"sequence {at.sequence}{row}, step {at.step}{layer}, unit {at.unit}, stage {at.stage}"


def both_values(comparison: Comparison, at: Divergence) -> str:
    return f"{comparison.ours} has {_value(at.ours)}; {comparison.theirs} has {_value(at.theirs)}."


def details(comparison: Comparison) -> Iterator[str]:
    """The values at the first difference, the operation behind it, and its effect."""
    first = comparison.first
    if first is None:
        return
    yield both_values(comparison, first)
    operation = first.operation
    if operation and operation.key == first.stage and operation.our_steps == operation.their_steps:
        yield f"They part at {operation.key} itself: {'; '.join(operation.our_steps)}."
    elif operation:
        yield (
            f"They part at {operation.key}, within that stage:\n"
            f"  {comparison.ours}: {'; '.join(operation.our_steps)} → {_value(operation.ours)}\n"
            f"  {comparison.theirs}: {'; '.join(operation.their_steps)} → "
            f"{_value(operation.theirs)}"
        )
    for signal in comparison.signals:
        if signal.signal == f"layer{first.layer}_output" and first.stage != "output":
            yield _reach(signal)
    outputs = [signal for signal in comparison.signals if signal.is_model_output]
    if outputs and not any(output.differing for output in outputs):
        yield "The model's output is not affected."
    yield from (_effect(output) for output in outputs if output.differing)


def explanations(comparison: Comparison) -> list[str]:
    """Which other ways of running the model reproduce a dump."""
    if comparison.matches is None:
        return []
    unexplained = ["No other runtime's arithmetic or state mode reproduces the dump."]
    return [_match(match) for match in comparison.matches] or unexplained


def footnote(comparison: Comparison) -> str:
    """The note below the table."""
    return comparison.tolerance if comparison.agree else f"{_LEGEND} {comparison.tolerance}"


def table_row(signal: SignalDifference) -> tuple[str, ...]:
    first = signal.first
    return (
        signal.signal,
        f"{signal.differing:,} ({_share(signal)})" if signal.differing else "none",
        "" if signal.max_codes is None else f"{signal.max_codes:,}",
        f"{signal.max_error:.3g}",
        f"{first.sequence}, {first.step}, {first.unit}" if first else "",
    )


def _share(signal: SignalDifference) -> str:
    return percent(signal.differing / signal.values, tenths=True)


def _value(value: SideValue) -> str:
    return f"{value.real:.7g}" + (f" (code {value.code})" if value.code is not None else "")


def _reach(output: SignalDifference) -> str:
    if (at := output.first) is None:
        return "The layer's output is not affected."
    return (
        f"It reaches the layer's output at sequence {at.sequence}, step {at.step}, unit {at.unit}."
    )


def _effect(output: SignalDifference) -> str:
    most = counted(output.max_codes, "code") if output.max_codes else f"{output.max_error:.3g}"
    effect = (
        f"Effect on {output.signal}: {_share(output)} of its values differ, by up to {most} "
        f"(SQNR {format_db(output.sqnr_db)})"
    )
    if output.top1_changes is None:
        return f"{effect}."
    return f"{effect}; top-1 changes in {output.top1_changes:,} of {output.vectors:,}."


def _match(match: Match) -> str:
    arithmetic = match.runtime and f"{RUNTIME_NAMES[match.runtime]} arithmetic"
    state = match.state and f"a run with the state {_STATES[match.state]}"
    return f"The dump matches {' in '.join(filter(None, (arithmetic, state)))}."
