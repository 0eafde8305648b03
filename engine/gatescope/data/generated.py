"""Seeded test signals, for a model that is opened without input."""

import math
from dataclasses import replace

import numpy as np

from gatescope.data.audio_features import FREE_FRAME
from gatescope.data.calls import PortCalls, sequence_calls
from gatescope.data.dataset import Dataset
from gatescope.data.fitting import assemble, fit
from gatescope.data.layout import Layout, main_port
from gatescope.data.limits import check_size
from gatescope.data.options import SIGNAL_SHAPES, Signal, SignalShape
from gatescope.errors import DataError
from gatescope.graph.model import Model
from gatescope.graph.program import Port
from gatescope.layers import Array

DEFAULT_STEPS = 200


def default_data(model: Model) -> Dataset:
    """The input that the file brings along, or else a generated signal."""
    if model.own_input is not None:
        return fit(model.own_input, model, "the file's own input")
    return generate(model)


def generate(model: Model, signal: Signal | None = None) -> Dataset:
    signal = signal or Signal()
    _check(signal)
    rng = np.random.default_rng(signal.seed)
    main = Layout.of(model)
    sequences = math.ceil(signal.sequences / main.rows) * main.rows
    per_call = main.steps or 1
    steps = main.length or math.ceil((signal.steps or DEFAULT_STEPS) / per_call) * per_call
    calls: dict[str, PortCalls] = {}
    for port in model.graph.inputs:
        if port is not main_port(model) and (port.default is not None or port.counts_steps):
            continue
        layout = Layout.of(model, port)
        count = sequences // main.rows * layout.rows
        time = layout.steps or steps
        if layout.streaming and main.steps:
            time = steps // main.steps * (layout.steps or main.steps)
        # A step of no fixed size is nearly always a frame of audio.
        shape = (count, time, layout.features or FREE_FRAME)
        check_size(shape, "the generated signal")
        wave = _wave(signal.shape, shape, rng)
        wave *= signal.amplitude
        calls[port.name] = sequence_calls([_scaled(wave, port)], layout)
    notes = [f"The input is a generated {signal.shape} signal, not real data."]
    if signal.steps not in (None, steps):
        notes.append(f"It has {steps} steps, because the model takes {per_call} a call.")
    dataset = assemble(calls, model, f"generated {signal.shape}", tuple(notes))
    return replace(dataset, generated=True)


def _check(signal: Signal) -> None:
    if signal.shape not in SIGNAL_SHAPES:
        raise DataError(f"a signal is one of {', '.join(SIGNAL_SHAPES)}; not '{signal.shape}'")
    if signal.sequences < 1 or (signal.steps is not None and signal.steps < 1):
        raise DataError("a signal needs at least one sequence and one step")
    if signal.seed < 0 or not abs(signal.amplitude) <= 1e6:
        raise DataError("a signal needs a seed of 0 or more and an amplitude within ±1,000,000")


def _wave(kind: SignalShape, shape: tuple[int, int, int], rng: np.random.Generator) -> Array:
    """Values within ±1, [sequences, time, features]. Each feature differs."""
    count, time, features = shape
    if kind == "noise":
        wave = rng.random(shape, np.float32)
        wave *= 2
        wave -= 1
        return wave
    each = (count, 1, features)
    if kind == "sine":
        period = min(max(time, 8), DEFAULT_STEPS) / rng.uniform(1.5, 6, each)
        wave = np.arange(time, dtype=np.float32)[:, None] * (2 * np.pi / period).astype(np.float32)
        wave += rng.uniform(0, 2 * np.pi, each).astype(np.float32)
        return np.sin(wave, out=wave)
    wave = np.zeros(shape, np.float32)
    onset = time // 4
    level = rng.uniform(0.5, 1, each) * rng.choice([-1, 1], each)
    level[..., 0] = 1
    wave[:, onset : None if kind == "step" else onset + 1] = level
    return wave


def _scaled(wave: Array, port: Port) -> Array:
    """±1 becomes the port's range, and zero stays zero."""
    if port.quantization is not None:
        low, high = port.quantization.real_range
        if min(-low, high) < (high - low) / 20:  # one-sided, such as magnitudes or pixels
            return np.abs(wave) * np.float32(max(low, high, key=abs))
        scaled: Array = wave * np.where(wave < 0, np.float32(-low), np.float32(high))
        return scaled
    if port.dtype.kind == "f":
        return wave
    highest = (port.indices or 2) - 1
    if port.dtype.kind != "b":
        highest = min(highest, np.iinfo(port.dtype).max)
    ids: Array = np.rint(np.abs(wave).clip(0, 1) * highest).astype(port.dtype)
    return ids
