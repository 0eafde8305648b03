"""Random PyTorch modules, saved in each of the usual ways, ONNX among them."""

import warnings

import safetensors.torch
import torch
from cases import build_all
from torch import nn
from torch.nn.utils import parametrizations, prune

ROWS, STEPS, FEATURES = 3, 6, 3
WITH_SETTINGS = ("module", "script", "trace", "onnx")
WAYS = (*WITH_SETTINGS, "onnx", "state", "legacy", "no crc", "checkpoint", "safetensors")


class Whole(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.rnn = rnn

    def forward(self, x):
        return self.rnn(x)[0]


class Private(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self._rnn = rnn

    def forward(self, x):
        return self._rnn(x)[0]


class Stepped(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x):
        state, outputs = None, []
        for step in x.unbind(1):
            state = self.cell(step, state)
            outputs.append(state[0] if isinstance(state, tuple) else state)
        return torch.stack(outputs, 1)


class NormedCell(nn.RNNCell):
    def __init__(self, inputs, units):
        super().__init__(inputs, units)
        self.norm = nn.LayerNorm(units)

    def forward(self, x, state):
        return self.norm(super().forward(x, state))


def reparametrize(d, rnn):
    name = d.choice([name for name, _ in rnn.named_parameters() if name.startswith("weight")])
    d.pick(
        lambda: prune.l1_unstructured(rnn, name, 0.4),
        lambda: nn.utils.weight_norm(rnn, name, d.pick(0, 1, None)),
        lambda: parametrizations.weight_norm(rnn, name, d.pick(0, 1, None)),
        lambda: d.pick(nn.utils.spectral_norm, parametrizations.spectral_norm)(rnn, name),
    )()


def random_module(d, way):

    kind, units = d.pick("LSTM", "GRU", "RNN"), d.randint(3, 5)
    options = {"bias": d.chance(0.8)}
    options |= {"nonlinearity": d.pick("tanh", "relu")} if kind == "RNN" else {}
    if way != "script" and d.chance(0.2):
        plain = getattr(nn, f"{kind}Cell")(FEATURES, units, **options)
        return Stepped(plain if d.chance(0.85) else NormedCell(FEATURES, units))
    options |= {"proj_size": 2} if kind == "LSTM" and way != "onnx" and d.chance(0.3) else {}
    options |= {"bidirectional": d.chance(0.4), "batch_first": d.chance(), "dropout": 0.1}
    return d.pick(Whole, Private)(getattr(nn, kind)(FEATURES, units, d.randint(1, 3), **options))


def save(d, module, way, x, folder):
    file = folder / {"onnx": "model.onnx", "safetensors": "model.safetensors"}.get(way, "model.pt")
    state = module.state_dict()
    torch.serialization.set_crc32_options(way != "no crc")
    match way:
        case "module":
            torch.save(module, file, _use_new_zipfile_serialization=d.chance(0.7))
        case "script":
            torch.jit.script(module).save(file)
        case "trace":
            torch.jit.trace(module, x).save(file)
        case "onnx":
            opset = d.pick(11, 14, 17)
            torch.onnx.export(module, x, file, input_names=["x"], opset_version=opset, dynamo=False)
        case "checkpoint":
            wrapped = {f"module.{name}": tensor for name, tensor in state.items()}
            optimizer = torch.optim.Adam(module.parameters()).state_dict()
            torch.save({"epoch": 3, "model": wrapped, "optimizer": optimizer}, file)
        case "safetensors":
            safetensors.torch.save_file({k: v.contiguous() for k, v in state.items()}, file)
        case _:
            new, protocol = way != "legacy", d.pick(2, 2, 4, 5)
            torch.save(state, file, pickle_protocol=protocol, _use_new_zipfile_serialization=new)
    return file


def build(d, folder):
    torch.manual_seed(d.getrandbits(32))
    way = d.choice(WAYS)
    module = random_module(d, way).eval()
    ((name, rnn),) = module.named_children()
    if way not in ("script", "trace", "onnx") and d.chance(0.25):
        reparametrize(d, rnn)
    x = torch.from_numpy(d.noise(ROWS, STEPS, FEATURES))
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.mul_(1.5)
        y = module.eval()(x).numpy()
        if way not in WITH_SETTINGS and d.chance(0.2):
            module.double()
        file = save(d, module, way, x, folder)
    assume = {}
    if way not in WITH_SETTINGS:  # only what such a file cannot record
        assume["batch_first"] = str(getattr(rnn, "batch_first", True)).lower()
        if hasattr(rnn, "nonlinearity"):
            name = f"module.{name}" if way == "checkpoint" else name
            assume[f"{name}.nonlinearity"] = rnn.nonlinearity
    return file, {"x": x.numpy()}, [y], {"assume": assume, "about": [way, repr(rnn)]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    build_all("pytorch", build)
