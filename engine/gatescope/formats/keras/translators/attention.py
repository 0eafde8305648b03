"""Keras's attention layers, as they follow a recurrent encoder."""

import math

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall, Translator, tensors_in
from gatescope.layers import Array

MASKED_SCORE = 1e9


def _operands(call: LayerCall) -> tuple[KerasTensor, KerasTensor, KerasTensor]:
    """Query, value and key."""
    settings = call.config | call.kwargs
    for option in ("use_causal_mask", "causal", "attention_mask", "use_gate"):
        if settings.get(option):
            raise UnsupportedError(f"{option} is not supported")
    named = tensors_in([call.kwargs.get(role) for role in ("query", "value", "key")])
    query, value, *key = call.inputs + named
    return query, value, key[0] if key else value


def _results(call: LayerCall, output: KerasTensor, weights: KerasTensor) -> list[KerasTensor]:
    return [output, weights] if call.kwargs.get("return_attention_scores") else [output]


def _attention(b: Builder, call: LayerCall) -> list[KerasTensor]:
    query, value, key = _operands(call)
    if call.config.get("score_mode", "dot") != "dot":
        raise UnsupportedError("only dot scores are supported")
    (scale,) = call.spec.take(call.config["use_scale"])
    scale = 1.0 if scale is None else scale
    if call.spec.kind == "AdditiveAttention":
        sums = b.op("Add", b.unsqueeze(query.name, -2), b.unsqueeze(key.name, -3))
        scores = b.reduce("Sum", b.op("Mul", b.op("Tanh", sums), scale), [-1])
    else:
        scores = b.op("Mul", b.op("Einsum", query.name, key.name, equation="bqd,bkd->bqk"), scale)
    if value.mask:
        penalty = b.op("Mul", b.op("Sub", 1.0, value.mask), MASKED_SCORE)
        scores = b.op("Sub", scores, b.unsqueeze(penalty, -2))
    weights = b.op("Softmax", scores)
    y = b.op("MatMul", weights, value.name)
    if query.mask:
        y = b.op("Mul", y, b.unsqueeze(query.mask, -1))
    return _results(call, KerasTensor(y, 3, query.mask), KerasTensor(weights, 3))


def _multi_head(b: Builder, call: LayerCall) -> list[KerasTensor]:
    query, value, key = _operands(call)
    if any(operand.mask or operand.rank != 3 for operand in (query, value, key)):
        raise UnsupportedError("masks and more than one attention axis are not supported")
    weights = call.spec.take(*(True, call.config["use_bias"]) * 4)

    def project(x: str, equation: str, kernel: Array, bias: Array | None) -> str:
        y = b.op("Einsum", x, kernel, equation=equation)
        return y if bias is None else b.op("Add", y, bias)

    q, k, v = (
        project(operand.name, "btd,dhk->bthk", *weights[2 * n : 2 * n + 2])
        for n, operand in enumerate((query, key, value))
    )
    scores = b.op("Einsum", q, k, equation="bqhk,bthk->bhqt")
    shares = b.op("Softmax", b.op("Div", scores, math.sqrt(call.config["key_dim"])))
    heads = b.op("Einsum", shares, v, equation="bhqt,bthk->bqhk")
    y = project(heads, "bqhk,hkd->bqd", *weights[6:])
    return _results(call, KerasTensor(y, 3), KerasTensor(shares, 4))


TRANSLATORS: dict[str, Translator] = {
    "Attention": _attention,
    "AdditiveAttention": _attention,
    "MultiHeadAttention": _multi_head,
}
