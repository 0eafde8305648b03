"""Where each fused recurrent operator keeps its operands. Reading and writing share this."""

from collections.abc import Mapping
from dataclasses import dataclass

from gatescope.layers import GATES, Activation, Kind
from gatescope.layers.activation import IDENTITY, RELU, RELU1, RELU6, SIGN_BIT, TANH

#: By the schema's `ActivationFunctionType`.
ACTIVATIONS: tuple[Activation, ...] = (IDENTITY, RELU, RELU1, RELU6, TANH, SIGN_BIT)

#: The operators around them that take a signal, weights and perhaps a bias, in that order.
PRODUCTS = frozenset({"FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"})

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
SEQUENCE_RNN = "UNIDIRECTIONAL_SEQUENCE_RNN"
#: The order of the gates in the joined matrix of LSTM's BASIC kernel.
BASIC_GATES = ("input_gate", "candidate", "forget_gate", "output_gate")
BASIC_KERNEL = 1
BASIC_OPERANDS = 5


@dataclass(frozen=True)
class Direction:
    """The positions of one cell's operands."""

    weights: Mapping[tuple[str, str], int]  # by gate and role, as `Cell.tensors` names them
    state: int
    cell: int | None = None


@dataclass(frozen=True)
class Form:
    kind: Kind
    options: str  # the name of its options table
    directions: tuple[Direction, ...]
    operand_counts: tuple[int, ...]  # the last is the one to write
    single_step: bool = False
    aux: int | None = None  # the position of the auxiliary input


def _lstm(first: int, state: int, **extra: int) -> Direction:
    gates = GATES["lstm"]
    order = [
        *((gate, "input_weights") for gate in gates),
        *((gate, "recurrent_weights") for gate in gates),
        *((gate, "peephole") for gate in gates if gate != "candidate"),
        *((gate, "bias") for gate in gates),
        ("projection", "weights"),
        ("projection", "bias"),
    ]
    weights = {key: first + k for k, key in enumerate(order)}
    weights |= {(gate, role): at + k for role, at in extra.items() for k, gate in enumerate(gates)}
    return Direction(weights, state, state + 1)


def _rnn(first: int, **extra: int) -> Direction:
    roles = {"input_weights": first, "recurrent_weights": first + 1, "bias": first + 2, **extra}
    return Direction({("output", role): at for role, at in roles.items()}, first + 3)


_ONE_LSTM = (_lstm(1, 18, norm_gain=20),)
_TWO_LSTMS = (_lstm(1, 35, aux_weights=40), _lstm(18, 37, aux_weights=44))
_TWO_RNNS = (_rnn(1, aux_weights=10), _rnn(5, aux_weights=11))

FORMS: dict[str, Form] = {
    SEQUENCE_LSTM: Form("lstm", "UnidirectionalSequenceLSTMOptions", _ONE_LSTM, (20, 24)),
    "LSTM": Form("lstm", "LSTMOptions", _ONE_LSTM, (20, 24), single_step=True),
    "BIDIRECTIONAL_SEQUENCE_LSTM": Form(
        "lstm", "BidirectionalSequenceLSTMOptions", _TWO_LSTMS, (48,), aux=39
    ),
    SEQUENCE_RNN: Form("rnn", "SequenceRNNOptions", (_rnn(1),), (5,)),
    "RNN": Form("rnn", "RNNOptions", (_rnn(1),), (5,), single_step=True),
    "BIDIRECTIONAL_SEQUENCE_RNN": Form(
        "rnn", "BidirectionalSequenceRNNOptions", _TWO_RNNS, (12,), aux=9
    ),
}
