"""Gathers all that does not fit the data, each with edits that might put it right."""

from collections.abc import Iterator, Sequence

import numpy as np

from gatescope.diagnosis.findings.cell_suspects import cell_suspects, clip_suspects, sum_suspects
from gatescope.diagnosis.findings.evidence import Evidence, Suspect
from gatescope.diagnosis.findings.range_suspects import (
    output_suspects,
    signal_suspects,
    weight_suspects,
)
from gatescope.diagnosis.ranges import Distribution, SignalRange, signal_ranges


def find_suspects(evidence: Evidence) -> Iterator[Suspect]:
    for layer in evidence.simulation.variant.layers:
        if layer.index in evidence.attribution.left_out:
            continue
        by_direction = [
            signal_ranges(evidence.experiment, evidence.settings, layer.index, direction)
            for direction in range(len(layer.cells))
        ]
        signals = {parts[0].signal: _joined(parts) for parts in zip(*by_direction, strict=True)}
        for name in ("input", "hidden", "output"):
            if name in signals:
                yield from signal_suspects(evidence, layer, signals[name])
        if "cell" in signals:
            yield from clip_suspects(evidence, layer, signals["cell"])
            yield from cell_suspects(evidence, layer, signals["cell"])
        yield from sum_suspects(evidence, layer, signals)
        yield from weight_suspects(evidence, layer)
    yield from output_suspects(evidence)


def _joined(parts: Sequence[SignalRange]) -> SignalRange:
    """An edit reaches both directions, so their values pool, under the format that fits worse."""
    if len(parts) == 1:
        return parts[0]
    worse, both = min(parts, key=lambda part: part.sqnr_db), [part.distribution for part in parts]
    extremes = min(one.low for one in both), max(one.high for one in both)
    pooled = Distribution.of(np.concatenate([one.values for one in both]), extremes)
    return SignalRange(worse.signal, pooled, worse.format, worse.clip)
