"""The name of each operand of each operation, in NNAPI's order."""

from gatescope.formats.nnapi_json.schema import Operation
from gatescope.layers import GATES, Activation, Kind
from gatescope.layers.activation import IDENTITY, RELU, RELU1, RELU6, SIGMOID, TANH
from gatescope.layers.cell import Role

ACTIVATIONS: dict[int, Activation] = {0: IDENTITY, 1: RELU, 2: RELU1, 3: RELU6, 4: TANH, 6: SIGMOID}

_WORDS = dict(zip(GATES["lstm"], ("input", "forget", "cell", "output"), strict=True))
_LSTM_PATTERNS: dict[Role, str] = {
    "input_weights": "input_to_{}_weights",
    "recurrent_weights": "recurrent_to_{}_weights",
    "peephole": "cell_to_{}_weights",
    "bias": "{}_gate_bias",
    "norm_gain": "{}_layer_norm_weights",
    "aux_weights": "aux_input_to_{}_weights",
}
#: By kind, gate and role; without the "fw_" or "bw_" of a bidirectional operation.
WEIGHTS: dict[Kind, dict[str, dict[Role, str]]] = {
    "lstm": {
        gate: {
            role: pattern.format(word)
            for role, pattern in _LSTM_PATTERNS.items()
            if (gate, role) != ("candidate", "peephole")
        }
        for gate, word in _WORDS.items()
    },
    "rnn": {
        "output": {
            "input_weights": "weights",
            "recurrent_weights": "recurrent_weights",
            "bias": "bias",
            "aux_weights": "aux_weights",
        }
    },
}
SUM_SCALES = {gate: f"{word}_intermediate_scale" for gate, word in _WORDS.items()}
STATES: dict[Kind, tuple[str, ...]] = {
    "lstm": ("output_state", "cell_state"),
    "rnn": ("hidden_state",),
}


def kind_of(op: Operation) -> Kind:
    return "rnn" if op.endswith("RNN") else "lstm"


def prefixes_of(op: Operation) -> tuple[str, ...]:
    return ("fw_", "bw_") if op.startswith("BIDIRECTIONAL") else ("",)


def _lstm(*roles: Role) -> list[str]:
    return [names[role] for role in roles for names in WEIGHTS["lstm"].values() if role in names]


def _both(names: list[str]) -> list[str]:
    return [prefix + name for prefix in ("fw_", "bw_") for name in names]


_PROJECTION = ["projection_weights", "projection_bias"]
_BLOCK = [*_lstm("input_weights", "recurrent_weights", "peephole", "bias"), *_PROJECTION]
_STATE, _NORM = ["output_state_in", "cell_state_in"], _lstm("norm_gain")
_CLIPS = ["cell_clip", "projection_clip"]
_RNN = ["weights", "recurrent_weights", "bias", "hidden_state_in"]

INPUTS: dict[Operation, list[str]] = {
    "LSTM": ["input", *_BLOCK, *_STATE, "activation", *_CLIPS, *_NORM],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [
        *("input", *_BLOCK, *_STATE),
        *("activation", *_CLIPS, "time_major", *_NORM),
    ],
    "BIDIRECTIONAL_SEQUENCE_LSTM": [
        *("input", *_both(_BLOCK), *_both(_STATE), "aux_input", *_both(_lstm("aux_weights"))),
        *("activation", *_CLIPS, "merge_outputs", "time_major", *_both(_NORM)),
    ],
    "RNN": ["input", *_RNN, "activation"],
    "UNIDIRECTIONAL_SEQUENCE_RNN": ["input", *_RNN, "activation", "time_major"],
    "BIDIRECTIONAL_SEQUENCE_RNN": [
        *("input", *_both(_RNN), "aux_input", *_both(["aux_weights"])),
        *("activation", "time_major", "merge_outputs"),
    ],
    "QUANTIZED_LSTM": [
        *("input", *_BLOCK, *_STATE, *_NORM, *_CLIPS),
        *(*SUM_SCALES.values(), "hidden_state_zero_point", "hidden_state_scale"),
    ],
    "QUANTIZED_16BIT_LSTM": [
        "input",
        *_lstm("input_weights", "recurrent_weights", "bias"),
        *reversed(_STATE),
    ],
}
#: LSTM may stop before its layer-norm weights.
SHORT_LSTM = len(INPUTS["LSTM"]) - len(_NORM)

_STEP_OUTPUTS: dict[Operation, list[str]] = {
    "LSTM": ["scratch_buffer", "output_state_out", "cell_state_out", "output"],
    "RNN": ["hidden_state_out", "output"],
    "QUANTIZED_LSTM": ["output_state_out", "cell_state_out", "output"],
    "QUANTIZED_16BIT_LSTM": ["cell_state_out", "output"],
}


def is_single_step(op: Operation) -> bool:
    return op in _STEP_OUTPUTS


def output_names(op: Operation, merged: bool, with_states: bool) -> list[str]:
    if op in _STEP_OUTPUTS:
        return _STEP_OUTPUTS[op]
    prefixes = prefixes_of(op)
    sequences = ["output"] if merged else [f"{prefix}output" for prefix in prefixes]
    states = [f"{prefix}{state}_out" for prefix in prefixes for state in STATES[kind_of(op)]]
    return sequences + states if with_states else sequences
