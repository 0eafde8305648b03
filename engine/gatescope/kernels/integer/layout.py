"""What the integer kernels are given: the buffers that they fill, packed weights and options."""

from typing import Any, NamedTuple

from gatescope.kernels.integer.fixed_point import INT16_MAX, INT16_MIN, Integers
from gatescope.kernels.integer.product import TILE, Int8Matrix
from gatescope.layers.signals import SIGNAL_NUMBERS, Saturation

STRIDE = 8  # units in one vector
#: ARM64's layer norm sums squares four at a time in int32, and scales units sixteen at a time.
NEON_SQUARES, NEON_UNITS = 4, 16

#: The buffers have a plane for each signal, in the order of their numbers.
OUTPUT = SIGNAL_NUMBERS["lstm"]["output"]
ACTIVATED = SIGNAL_NUMBERS["lstm"]["input_gate"]  # plus a gate's number: its value
PLANES = len(SIGNAL_NUMBERS["lstm"])

#: In a row of forced codes: leave this unit alone.
FREE = 1 << 20

#: Input products do not depend on the state, so this many are computed in one go.
BLOCK = 16
#: Rows of the scratch array: the input's accumulators, then the state's or the projection's.
SCRATCH_ROWS = BLOCK + TILE

#: Rows of `IntegerWeights.rescales`. The first four are followed by one row for each gate.
BY_INPUT, BY_STATE, BY_PEEPHOLE, BY_GAIN_SCALE = 0, 4, 8, 12
BY_FORGET, BY_ADMIT, BY_HIDDEN, BY_PROJECTION = 16, 17, 18, 19
RESCALES = 20


class CodeBuffers(NamedTuple):
    """A kernel's results. Along time, the entering state comes before the first step."""

    signals: Any  # int16 [PLANES, batch, 1 + steps, units padded to a multiple of STRIDE]
    events: Any  # uint32, shaped like one plane


class Bounds(NamedTuple):
    """Where a value is cut off, and the `Saturation` to record if it is."""

    low: Integers
    high: Integers
    event: Integers


INT16 = Bounds(INT16_MIN, INT16_MAX, int(Saturation.CLAMP))


class IntegerWeights(NamedTuple):
    """A cell's constants. Gates lie end to end in the matrices, each padded to whole vectors."""

    input: Int8Matrix
    recurrent: Int8Matrix
    projection: Int8Matrix
    rescales: Any  # int64 [RESCALES, the fields of a Rescale]
    norm: Any  # int32 [gain or bias, gate, unit]
    variance_floors: Any  # int64 [gate]
    forced: Any  # int32 [plane, unit]


class RowPlaces(NamedTuple):
    """What depends on a row's place in its call. For "away", see `shift_ties_away`."""

    peepholes: Any  # int16 [place, gate, unit]; the runtimes misalign them
    peephole_away: Any  # int16 [place, unit]
    projection_away: Any  # int16 [place, output]


class Tables(NamedTuple):
    """int16 results for all 65,536 int16 inputs, lowest input first."""

    gate: Any
    candidate: Any
    cell: Any


class IntegerOptions(NamedTuple):
    """Integers and flags, which the kernel reads at run time: one compilation serves them all."""

    inputs: Any
    units: Any
    outputs: Any
    first_gate: Any  # 1 under CIFG
    peephole: Any
    layer_norm: Any
    projection: Any
    forces: Any
    wide_accumulators: Any  # the gates' accumulators have 64 bits
    one_accumulator: Any  # the input's products join the state's before the one rescale
    state_ties_away: Any
    wraps_cell_terms: Any  # to int16; otherwise `cell_term_bounds` apply
    neon_norm: Any  # layer norm as ARM64's vector code has it
    narrow_norm_bias: Any  # layer norm adds its bias in 32 bits
    input_gate_for_cell: Any  # the hidden product takes i in place of tanh(c)
    hidden_zero_point: Any
    output_zero_point: Any
    state_term_bounds: Bounds
    cell_term_bounds: Bounds
    code_bounds: Bounds  # of the hidden signal and the output
    cell_clip: Bounds
    projection_clip: Bounds
