"""Train the samples: `python -m sample_models.training [TASK ...]`, from the project's root."""

import sys
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from torch import nn

from sample_models.training import tasks
from sample_models.training.conversion import (
    gru_to_keras,
    to_keras,
    to_tflite,
    with_full_cell,
    without_clip,
)
from sample_models.training.networks import Classifier, FullLSTM, lstm, to_onnx, train
from sample_models.training.tasks import Task

FOLDER = Path(__file__).parents[1]


def run_litert(content: bytes, sequences: np.ndarray) -> np.ndarray:
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    (port,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = port["quantization"]
    if scale:
        sequences = np.clip(np.rint(sequences / scale) + zero_point, -128, 127).astype(np.int8)
    logits = []
    for x in sequences:
        interpreter.reset_all_variables()
        interpreter.set_tensor(port["index"], x[None])
        interpreter.invoke()
        logits.append(interpreter.get_tensor(result["index"])[0].astype(np.float32))
    scale, zero_point = result["quantization"]
    return (np.array(logits) - zero_point) * (scale or 1)


def report(name: str, logits: np.ndarray, network: Classifier, task: Task) -> None:
    """Print the saved file's accuracy, and its SQNR against the trained network."""
    x, labels = task.test
    truth = network(torch.from_numpy(x)).numpy()
    sqnr = 10 * np.log10(np.sum(truth**2) / max(np.sum((logits - truth) ** 2), 1e-30))
    print(f"{name}: accuracy {np.mean(logits.argmax(1) == labels):.1%}, {sqnr:.1f} dB", flush=True)


def save_tflite(name: str, content: bytes, network: Classifier, task: Task) -> None:
    (FOLDER / name).write_bytes(content)
    report(name, run_litert(content, task.test[0]), network, task)


def save_source_and_int8(network: Classifier, task: Task, calibration: np.ndarray) -> None:
    model = to_keras(network, task)
    save_tflite(f"{task.name}_lstm.tflite", without_clip(to_tflite(model)), network, task)
    save_tflite(f"{task.name}_lstm_int8.tflite", to_tflite(model, calibration), network, task)


def motions(task: Task) -> None:
    save_source_and_int8(train(lstm(6, 32, (-1, 2)), task, 1200), task, task.draw(200)[0])
    x = task.test[0]

    gru, path = train(nn.GRU(6, 24, batch_first=True), task, 500), FOLDER / "motions_gru.onnx"
    report(path.name, to_onnx(gru, torch.from_numpy(x), path, "motions"), gru, task)
    model = gru_to_keras(gru, task)
    model.save(FOLDER / "motions_gru.keras")
    report("motions_gru.keras", model(x).numpy(), gru, task)

    rnn = train(nn.RNN(6, 32, batch_first=True), task, 800, rate=0.005)
    model = to_keras(rnn, task, batch=None)
    model.save(FOLDER / "motions_rnn.h5")
    report("motions_rnn.h5", model(x).numpy(), rnn, task)


def vowels(task: Task) -> None:
    network = train(FullLSTM(12, 32, 16), task, 400)
    content = with_full_cell(to_tflite(to_keras(network, task)), network.recurrent)
    save_tflite("vowels_lstm.tflite", content, network, task)


def turnstile(task: Task) -> None:
    save_source_and_int8(train(lstm(2, 16, (3, 8)), task, 2000, 0.02), task, task.draw(200)[0])


def digits(task: Task) -> None:
    # The mistake to repair: calibration images at a quarter of the real brightness.
    save_source_and_int8(train(lstm(8, 32, (0, 2)), task, 1200), task, task.draw(200)[0] / 4)


def recall(task: Task) -> None:
    network = train(lstm(3, 8, (2, 5)), task, 400, rate=0.02)
    content = without_clip(to_tflite(to_keras(network, task)))
    save_tflite("recall_lstm.tflite", content, network, task)


def main() -> None:
    torch.set_num_threads(1)
    recipes = {recipe.__name__: recipe for recipe in (motions, vowels, turnstile, digits, recall)}
    for name in sys.argv[1:] or recipes:
        torch.manual_seed(0)
        task = getattr(tasks, name)()
        np.save(FOLDER / f"{name}.npy", task.test[0])
        np.save(FOLDER / f"{name}_labels.npy", task.test[1].astype(np.uint8))
        recipes[name](task)


if __name__ == "__main__":
    main()
