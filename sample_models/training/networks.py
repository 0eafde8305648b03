"""The samples' networks and their training, in PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from sample_models.training.tasks import Task

Network = TypeVar("Network", bound=nn.Module)


class FullLSTM(nn.Module):
    """An LSTM with CIFG, peepholes, projection and layer norm, as LiteRT defines them."""

    def __init__(self, inputs: int, units: int, outputs: int) -> None:
        super().__init__()
        self.proj_size = outputs
        # Along the first axis: the forget gate, the candidate and the output gate.
        self.input_weights = nn.Parameter(torch.randn(3, units, inputs) * inputs**-0.5)
        self.recurrent_weights = nn.Parameter(torch.randn(3, units, outputs) * 0.5 * outputs**-0.5)
        self.gain = nn.Parameter(torch.ones(3, units))
        self.bias = nn.Parameter(torch.tensor([[1.0], [0.0], [0.0]]) + 0.1 * torch.randn(3, units))
        self.peephole = nn.Parameter(0.2 * torch.randn(2, units))
        self.projection = nn.Linear(units, outputs)

    def _normalized(self, total: Tensor, gate: int) -> Tensor:
        return torch.layer_norm(total, total.shape[1:], self.gain[gate], self.bias[gate], 1e-8)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        cell, output = x.new_zeros(len(x), self.gain.shape[1]), x.new_zeros(len(x), self.proj_size)
        outputs = []
        for step in x.unbind(1):
            sums = step @ self.input_weights.mT + output @ self.recurrent_weights.mT
            forget = self._normalized(sums[0] + self.peephole[0] * cell, 0).sigmoid()
            cell = forget * cell + (1 - forget) * self._normalized(sums[1], 1).tanh()
            gate = self._normalized(sums[2] + self.peephole[1] * cell, 2).sigmoid()
            output = self.projection(gate * cell.tanh())
            outputs.append(output)
        return torch.stack(outputs, 1), cell


class NormalizedLSTM(nn.Module):
    """An `nn.LSTM` with layer norm on each gate's sum, as LiteRT defines it."""

    proj_size = 0

    def __init__(self, plain: nn.LSTM) -> None:
        """It starts from the weights of `plain`."""
        super().__init__()
        self.hidden_size = plain.hidden_size
        self.input_weights, self.recurrent_weights = plain.weight_ih_l0, plain.weight_hh_l0
        self.bias = nn.Parameter((plain.bias_ih_l0 + plain.bias_hh_l0).detach().view(4, -1))
        self.gain = nn.Parameter(torch.ones_like(self.bias))

    def _normalized(self, total: Tensor, gate: int) -> Tensor:
        return torch.layer_norm(total, [self.hidden_size], self.gain[gate], self.bias[gate], 1e-8)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        cell = output = x.new_zeros(x.shape[0], self.hidden_size)
        outputs = []
        for step in range(x.shape[1]):
            sums = x[:, step] @ self.input_weights.T + output @ self.recurrent_weights.T
            i, f, g, o = sums.chunk(4, 1)
            written = self._normalized(i, 0).sigmoid() * self._normalized(g, 2).tanh()
            cell = self._normalized(f, 1).sigmoid() * cell + written
            output = self._normalized(o, 3).sigmoid() * cell.tanh()
            outputs.append(output)
        return torch.stack(outputs, 1), cell


class Classifier(nn.Module):
    """A recurrent layer, and a dense layer on its last step."""

    def __init__(self, recurrent: nn.Module, classes: int) -> None:
        super().__init__()
        self.recurrent = recurrent
        self.head = nn.Linear(recurrent.proj_size or recurrent.hidden_size, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.recurrent(x)[0][:, -1])


def lstm(inputs: int, units: int, forget_bias: tuple[float, float]) -> nn.LSTM:
    """An LSTM whose forget biases start spread over a range, so units keep different spans."""
    layer = nn.LSTM(inputs, units, batch_first=True)
    layer.bias_ih_l0.data[units : 2 * units] = torch.linspace(*forget_bias, units)
    return layer


def gru(inputs: int, units: int, update_bias: tuple[float, float]) -> nn.GRU:
    """The same for a GRU, whose update gate keeps the state."""
    layer = nn.GRU(inputs, units, batch_first=True)
    layer.bias_ih_l0.data[units : 2 * units] = torch.linspace(*update_bias, units)
    return layer


def fit(network: Network, loss: Callable[[], Tensor], updates: int, rate: float) -> Network:
    """Adam with cosine decay. `loss` draws a fresh batch each time."""
    optimizer = torch.optim.Adam(network.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
    for _ in range(updates):
        optimizer.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return network.eval().requires_grad_(False)


def train(recurrent: nn.Module, task: Task, updates: int, rate: float = 0.01) -> Classifier:
    network = Classifier(recurrent, task.classes)

    def loss() -> Tensor:
        x, y = map(torch.from_numpy, task.draw(32))
        logits = network(x) if y.ndim == 1 else network.head(recurrent(x)[0]).mT
        return nn.functional.cross_entropy(logits, y)

    return fit(network, loss, updates, rate)


def to_onnx(network: nn.Module, x: Tensor, path: Path, port: str) -> np.ndarray:
    """Export for any batch and length. Returns ONNX Runtime's output for `x`."""
    free = {0: "batch", 1: "time"}
    axes = {port: free, "logits": free if network(x[:1]).ndim > 2 else {0: "batch"}}
    if any(isinstance(part, NormalizedLSTM) for part in network.modules()):
        network = torch.jit.script(network)  # which keeps its loop; a trace would unroll it
    names = {"input_names": [port], "output_names": ["logits"]}
    torch.onnx.export(network, x[:1], path, dynamo=False, dynamic_axes=axes, **names)
    return onnxruntime.InferenceSession(path).run(None, {port: x.numpy()})[0]
