"""The arguments of the float kernels.

Rows of units are padded to whole vectors. Padding lanes hold anything, and reach no result.
"""

from typing import NamedTuple

from gatescope.layers.signals import GATES, SIGNAL_NUMBERS
from gatescope.simd import LANES, REGISTERS, Data

#: Matrix products advance a tile of this many rows by one panel of columns, all in registers.
TILE_ROWS = 4 if REGISTERS == 32 else 3
PANEL = 4 * LANES

#: Plus a gate's number: its sum before layer norm, which is treated but not recorded.
RAW_SUM = len(SIGNAL_NUMBERS["lstm"])
#: An LSTM's f c, likewise.
KEPT = RAW_SUM + len(GATES["lstm"])
TREATED_SIGNALS = KEPT + 1

#: The activation of an LSTM's cell is stored after those of its gates.
CELL_ACTIVATION = len(GATES["lstm"])


class PackedMatrix(NamedTuple):
    """Weights in the order in which a product reads them."""

    panels: Data  # [panel, depth, PANEL]: float32, or two int16 codes to an int32 word
    features: Data  # the length of the vectors that it multiplies
    scales: Data = None  # float32 for each column of codes
    totals: Data = None  # int32: the sum of each column of codes
    narrow: Data = None  # true if only the first vector of the last panel is in use


class Treatments(NamedTuple):
    """What happens to each numbered signal once it is computed."""

    active: Data  # a bit for each signal to which any of the following applies
    widths: Data  # int64, without padding
    clips: Data  # infinity for none
    scales: Data  # of a simulated format; 0 for none
    lowest: Data  # that format's codes, less its zero point
    highest: Data
    forced: Data  # [signal, width]; NaN leaves a unit alone


class FloatOptions(NamedTuple):
    """Sizes and flags, which a kernel reads at run time: one compilation serves them all."""

    units: Data
    bands: Data  # how many; see `bands`
    block: Data  # columns from one gate to the next, in a full band
    coupled: Data  # an LSTM's input or forget gate is one minus the other
    peephole: Data
    layer_norm: Data
    norm_epsilon: Data
    projection: Data
    reset_after: Data
    squares_variance: Data
    hidden_from_candidate: Data
    half_state: Data
    clamps_input_term: Data


class PackedCell(NamedTuple):
    """A cell as the kernels read it.

    Columns go band by band, and in each band there is a block for every gate with weights.
    """

    options: FloatOptions
    gates: Data  # int64: the gate of each block
    input: PackedMatrix
    aux: PackedMatrix | None
    recurrent: PackedMatrix
    bias: Data  # for each column; zero with layer norm
    input_term_limits: Data  # for each column
    second: PackedMatrix  # an LSTM's projection, or the recurrent weights of a GRU's candidate
    second_bias: Data
    peepholes: Data  # [gate, units], like the next two
    norm_gains: Data
    norm_biases: Data
    functions: Data  # int32 `Function` for each gate
    parameters: Data  # [gate, 2]: alpha and beta
    treatments: Treatments
    is_plain: Data = False  # see `plain`


class FloatBuffers(NamedTuple):
    """A kernel's results."""

    signals: Data  # [plane, batch, time, units]: all signals but the output, by their numbers
    output: Data  # [batch, time, outputs]; empty where it would repeat the hidden signal
    events: Data  # uint32 [batch, time, width], zero on entry; empty if no treatment is active


class Scratch(NamedTuple):
    """A kernel's state and scratch memory. It takes a group of rows through a block of steps."""

    outputs: Data  # [2, batch, outputs]: of the last step, on entry and return, and of this one
    cells: Data  # [batch, units]
    sums: Data  # [block + 1, group, columns]
    later_sums: Data  # [2 or group, columns]; see `bands`
    operands: Data  # [group, units]: what the second matrix multiplies
    products: Data  # [group, its columns]
