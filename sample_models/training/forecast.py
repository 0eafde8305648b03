"""The manual's forecaster: `python -m sample_models.training.forecast`.

Its windows and its RMSE come from NumPy and PyTorch, never from Gatescope.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch import nn

FOLDER = Path(__file__).parents[1]
COLUMNS = ("temperature", "humidity", "pressure")
WINDOW, HORIZON = 24, 3  # hours


def weather(hours: int, rng: np.random.Generator) -> np.ndarray:
    """A daily cycle, and fronts that show in the pressure before they change the temperature."""
    kernel = np.hanning(60) / np.linalg.norm(np.hanning(60))
    fronts, clouds = (np.convolve(rng.normal(size=hours + 65), kernel, "valid") for _ in range(2))
    sun = np.sin(2 * np.pi * (np.arange(hours) - 9) / 24) * (4 - np.tanh(clouds[:hours]) * 2)
    temperature = 14 + sun + 3 * fronts[:hours]
    humidity = 68 - 2.5 * sun + 7 * clouds[:hours]
    columns = np.column_stack([temperature, humidity, 1013 + 7 * fronts[6:]])
    return np.round(columns + rng.normal(0, (0.3, 1.5, 0.3), columns.shape), 1)


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(len(COLUMNS), 16, batch_first=True), nn.Linear(16, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(x)[0][:, -1])


def examples(scaled: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    rows = torch.tensor(scaled, dtype=torch.float32)
    return rows[:-HORIZON].unfold(0, WINDOW, 1).transpose(1, 2), rows[WINDOW - 1 + HORIZON :, :1]


def main() -> None:
    rng = np.random.default_rng(0)
    training, test = weather(20_000, rng), weather(14 * 24, rng)
    mean, scale = training.mean(0).round(2), training.std(0).round(2)
    scaler = {"names": COLUMNS, "mean": mean.tolist(), "scale": scale.tolist()}
    (FOLDER / "weather_scaler.json").write_text(json.dumps(scaler) + "\n")
    times = np.datetime64("2024-05-01T00:00") + np.arange(len(test)) * 60
    rows = (",".join(map(str, (time, *row))) for time, row in zip(times, test, strict=True))
    text = "\n".join((",".join(("time", *COLUMNS)), *rows)).replace("T", " ")
    (FOLDER / "weather.csv").write_text(text + "\n")

    network, (x, y) = Forecaster(), examples((training - mean) / scale)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 800)
    for batch in torch.randint(len(x), (800, 128)):
        optimizer.zero_grad()
        nn.functional.mse_loss(network(x[batch]), y[batch]).backward()
        optimizer.step()
        schedule.step()

    x, y = examples((test - mean) / scale)
    names = {"input_names": ["hours"], "output_names": ["temperature"]}
    torch.onnx.export(network.eval(), x[:1], FOLDER / "weather_lstm.onnx", dynamo=False, **names)
    errors = (network(x) - y).detach().numpy() * scale[0]
    print(f"RMSE {np.sqrt(np.mean(errors**2)):.4f}, MAE {np.abs(errors).mean():.4f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    main()
