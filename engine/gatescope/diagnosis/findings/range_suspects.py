"""Ranges that are too narrow or too wide for their values."""

from collections.abc import Iterator

import numpy as np

from gatescope.diagnosis.ablation import REST
from gatescope.diagnosis.findings.evidence import Evidence, Suspect
from gatescope.diagnosis.ranges import Distribution, SignalRange, output_ranges
from gatescope.diagnosis.results import Source, Switch
from gatescope.diagnosis.sources import part_of_signal, part_of_tensor
from gatescope.diagnosis.weights import WeightStats, weight_stats
from gatescope.diagnosis.wording import share_of
from gatescope.edits.settings import EditValue
from gatescope.layers import Array, Layer
from gatescope.layers.metrics import format_db
from gatescope.run.saturation import EventCount
from gatescope.tuning.ranges import covering, promising_formats, safe_format
from gatescope.util.text import percent, span, words

_WASTED_SHARE = 0.35  # a range is wasted if the bulk of the values spans less of it
#: It is wasted too if this share of the values spans less than that share of it.
_CORE_SHARE, _STRETCHED_SHARE = 0.9, 0.02
_OVERSHOOT = 0.1  # of a range's width; rare values this far outside it are suspect
_COARSE_WEIGHTS_DB = 32.0  # a matrix that fills its 8 bits has 40 or more


def misfit_of(
    found: SignalRange, what: str, counted: EventCount | None = None
) -> tuple[str, str] | None:
    """The code and the problem, if the range is too narrow or too wide for the values.

    `counted` is what the real run clamps, for a signal of a layer.
    """
    if found.format is None:
        return None
    values, (low, high) = found.distribution, found.format.real_range
    step = found.format.scale  # a probability of 1 lies one step outside its usual format
    beyond = values.values - np.clip(values.values, low - step, high + step)
    clamping = np.mean(np.square(beyond, dtype=np.float64))
    is_clamped = clamping > step**2 / 12  # the error of rounding alone
    if not is_clamped and found.used < _WASTED_SHARE:
        return "range-wasted", (
            f"The range of {what} is {span(low, high)}, but nearly all values lie within "
            f"{span(*values.bulk)}, on {percent(found.used)} of the codes"
        )
    if is_clamped or max(low - values.low, values.high - high) > _OVERSHOOT * (high - low):
        lost = f"{percent(max(found.outside, 1e-9))} of them lie outside"
        if counted:
            lost = f"{share_of(counted.clamped, counted, found.signal)} are clamped"
        return "data-outside-range", (
            f"The range of {what} is {span(low, high)}, but in float the values reach "
            f"{span(values.low, values.high)}, and {lost}"
        )
    first, last = _core(values)
    if 0 < (used := (last - first) / (high - low)) < _STRETCHED_SHARE:
        return "range-wasted", (
            f"Outliers stretch the range of {what} to {span(low, high)}, but {_CORE_SHARE:.0%} "
            f"of the values lie within {span(first, last)}, on {percent(used)} of the codes"
        )
    return None


def _core(values: Distribution) -> tuple[float, float]:
    """The range without outliers, which may be a whole step of a short sequence."""
    tail = 50 * (1 - _CORE_SHARE)
    first, last = np.percentile(values.values, [tail, 100 - tail]).tolist()
    return min(first, 0.0), max(last, 0.0)


RANGE_REMEDIES = {
    "range-wasted": "Narrow the range, or calibrate again on data without outliers.",
    "data-outside-range": "Widen the range, or calibrate again on data like this.",
}


def _with_extremes(values: Distribution) -> Array:
    return np.append(values.values, np.array([values.low, values.high], np.float32))


def signal_suspects(evidence: Evidence, layer: Layer, found: SignalRange) -> Iterator[Suspect]:
    signal, cell = found.signal, layer.cells[0]
    counted = evidence.survey[layer.index].events.get(signal)
    if not found.format or not (misfit := misfit_of(found, f"{layer.id}'s {signal}", counted)):
        return
    # Without a projection the two are one signal, and an earlier edit of the other would clash.
    same = f"{layer.id}.hidden_" if signal == "output" and cell.projection is None else None
    clashing = {key: None for key in evidence.settings.edits if same and key.startswith(same)}
    prefix = f"{layer.id}.{signal}_"
    formats = promising_formats(_with_extremes(found.distribution), found.format)[:4]
    if misfit[0] == "range-wasted":
        first, last = _core(found.distribution)
        formats += [covering(room * first, room * last, found.format) for room in (2, 8)]
    fixes = [
        {**clashing, f"{prefix}scale": q.scale, f"{prefix}zero_point": q.zero_point}
        for q in formats
    ]
    switch = Switch(layer.index, part_of_signal(cell, signal)[0])
    yield Suspect(misfit[0], switch, signal, misfit[1], RANGE_REMEDIES[misfit[0]], fixes)


def output_suspects(evidence: Evidence) -> Iterator[Suspect]:
    for j, found in output_ranges(evidence.experiment, evidence.settings).items():
        if found.format is None or not (misfit := misfit_of(found, f"the model's output {j}")):
            continue
        safe = safe_format(_with_extremes(found.distribution), found.format)
        zero_point = safe.zero_point - safe.limits[0] + found.format.limits[0]
        fix = {f"output{j}.scale": safe.scale, f"output{j}.zero_point": zero_point}
        remedy = RANGE_REMEDIES[misfit[0]]
        yield Suspect(misfit[0], REST, found.signal, misfit[1], remedy, [fix])


def weight_suspects(evidence: Evidence, layer: Layer) -> Iterator[Suspect]:
    """Matrices that are rounded far worse than 8 bits allow, one suspect for each source."""
    coarse: dict[Source, list[tuple[float, WeightStats]]] = {}
    for stats in weight_stats(evidence.experiment, evidence.settings, layer.index):
        has_range = stats.role in ("input_weights", "recurrent_weights", "weights")
        if has_range and stats.error and stats.error.sqnr_db < _COARSE_WEIGHTS_DB:
            source, _ = part_of_tensor(stats.gate, stats.role)
            coarse.setdefault(source, []).append((stats.error.sqnr_db, stats))
    for source, matrices in coarse.items():
        worst_db, worst = min(matrices, key=lambda pair: pair[0])
        afresh: dict[str, EditValue | None] = {
            f"{layer.id}.{stats.gate}_{stats.role}_range": None for _, stats in matrices
        }
        if evidence.experiment.reference_model is not None:
            afresh[f"{layer.id}.weights"] = "reference"
        yield Suspect(
            "weights-too-coarse",
            Switch(layer.index, source),
            None,
            f"Rounding leaves {layer.id}'s {words(f'{worst.gate}_{worst.role}').lower()} only "
            f"{format_db(worst_db)} of SQNR",
            "Round the float weights again, over the range that they need.",
            [afresh, {**afresh, f"{layer.id}.weight_rounding": "error_feedback"}],
            "weights",
        )
