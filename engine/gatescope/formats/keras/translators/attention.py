"""Keras's attention layers, as they follow a recurrent encoder."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from gatescope.errors import UnsupportedError
from gatescope.formats.keras.activations import masked_softmax
from gatescope.formats.keras.builder import Builder, KerasTensor, LayerCall, Translator, tensors_in
from gatescope.layers import Array

ROLES = ("query", "value", "key")


def _operands(call: LayerCall) -> tuple[KerasTensor, KerasTensor, KerasTensor]:
    """Query, value and key."""
    query, value, *key = call.inputs + tensors_in([call.kwargs.get(role) for role in ROLES])
    if len(key) > 1:
        raise UnsupportedError("a mask is supported only as a keyword argument")
    if any(operand.rank != 3 for operand in (query, value, *key)):
        raise UnsupportedError("more than one attention axis is not supported")
    return query, value, key[0] if key else value


def _results(call: LayerCall, output: KerasTensor, weights: KerasTensor) -> list[KerasTensor]:
    return [output, weights] if call.kwargs.get("return_attention_scores") else [output]


def _allowed(
    b: Builder, call: LayerCall, masks: Sequence[str], query: KerasTensor, value: KerasTensor
) -> str | None:
    """[batch, query step, value step]: what all the masks allow, and causality if it is asked."""
    if call.kwargs.get("use_causal_mask") or call.config.get("causal"):
        asking, asked = (
            b.op("CumSum", b.ones_like(b.pick(operand.name, 2, 0)), b.integers(1))
            for operand in (query, value)
        )
        is_past = b.op("GreaterOrEqual", b.unsqueeze(asking, 2), b.unsqueeze(asked, 1))
        masks = [*masks, b.to_float(is_past)]
    return reduce(partial(b.op, "Mul"), masks) if masks else None


def _scores(b: Builder, call: LayerCall, query: str, key: str) -> str:
    is_concat = call.config.get("score_mode") == "concat"
    given, weight = call.spec.take(call.config["use_scale"], is_concat)
    scale = 1.0 if given is None else given
    if call.spec.kind == "Attention" and not is_concat:
        return b.op("Mul", b.op("Einsum", query, key, equation="bqd,bkd->bqk"), scale)
    sums = b.op("Add", b.unsqueeze(query, -2), b.unsqueeze(key, -3))
    if is_concat:
        return b.op("Mul", b.reduce("Sum", b.op("Tanh", b.op("Mul", sums, scale)), [-1]), weight)
    return b.reduce("Sum", b.op("Mul", b.op("Tanh", sums), scale), [-1])


def _attention(b: Builder, call: LayerCall) -> list[KerasTensor]:
    query, value, key = _operands(call)
    query_mask, value_mask = call.masks[:2]
    allowed = _allowed(b, call, [b.unsqueeze(value_mask, 1)] if value_mask else [], query, value)
    scores = _scores(b, call, query.name, key.name)
    weights = masked_softmax(b, scores, -1, allowed, call.spec.version.attention_zeroes_masked)
    y = b.op("MatMul", weights, value.name)
    if query_mask:
        y = b.op("Mul", y, b.unsqueeze(query_mask, -1))
    return _results(call, KerasTensor(y, 3, call.kept_mask), KerasTensor(weights, 3))


def _head_masks(b: Builder, call: LayerCall, operands: Sequence[KerasTensor]) -> list[str]:
    masks = []
    for role, operand in zip(ROLES, operands, strict=True):
        given = call.kwargs.get(f"{role}_mask")
        if mask := given.name if given else operand.mask:
            masks.append(b.unsqueeze(mask, 2 if role == "query" else 1))
    if (given := call.kwargs.get("attention_mask")) is not None:
        if not isinstance(given, KerasTensor) or given.rank != 3:
            raise UnsupportedError("attention_mask must be a tensor of [batch, query, value]")
        masks.append(b.differs(given.name, 0.0))
    return masks


def _multi_head(b: Builder, call: LayerCall) -> list[KerasTensor]:
    query, value, key = operands = _operands(call)
    config, version = call.config, call.spec.version
    if config.get("attention_axes") not in (None, 1, [1]):
        raise UnsupportedError(f"attention_axes={config['attention_axes']} is not supported")
    weights = call.spec.take(*(True, config["use_bias"]) * 4)
    if weights[6].ndim != 3:
        raise UnsupportedError("an output_shape of several axes is not supported")

    def project(x: str, equation: str, kernel: Array, bias: Array | None) -> str:
        y = b.op("Einsum", x, kernel, equation=equation)
        return y if bias is None else b.op("Add", y, bias)

    q, k, v = (
        project(operand.name, "btd,dhk->bthk", *weights[2 * n : 2 * n + 2])
        for n, operand in enumerate((query, key, value))
    )
    products = b.op("Einsum", q, k, equation="bqhk,bthk->bhqt")
    scores = b.op("Div", products, math.sqrt(config["key_dim"]))
    allowed = _allowed(b, call, _head_masks(b, call, operands), query, value)
    # Keras goes through its Softmax layer only where its fused attention cannot serve.
    is_unfused = bool(config.get("dropout") or call.kwargs.get("return_attention_scores"))
    zeroes = is_unfused and version.softmax_zeroes_masked
    shares = masked_softmax(b, scores, -1, allowed and b.unsqueeze(allowed, 1), zeroes)
    heads = b.op("Einsum", shares, v, equation="bhqt,bthk->bqhk")
    y = project(heads, "bqhk,hkd->bqd", *weights[6:])
    if version.heads_strip_masks:
        b.stripped.update((operand.name, operand.mask) for operand in operands)
    return _results(call, KerasTensor(y, 3, query.mask), KerasTensor(shares, 4))


TRANSLATORS: dict[str, Translator] = {
    "Attention": _attention,
    "AdditiveAttention": _attention,
    "MultiHeadAttention": _multi_head,
}
