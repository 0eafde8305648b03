"""Show, on a conversion mistake, overlays the two runs where they part."""

import numpy as np
import pytest

from gatescope.api.sources import Sources
from tests.support.conversions import scaled, stacked
from tests.support.diagnosis_views import diagnosed
from tests.support.onnx_models import noise
from tests.support.window import opened


def shown(window, folder, export, source):
    files = {name: folder / name for name in ("export.onnx", "source.onnx", "x.npy")}
    files["export.onnx"].write_bytes(export)
    files["source.onnx"].write_bytes(source)
    np.save(files["x.npy"], noise(8, 6, 3))
    sources = Sources(files["export.onnx"], data=files["x.npy"], reference=files["source.onnx"])
    controller = opened(window, sources)
    finding = next(f for f in diagnosed(window).findings if f.code.startswith("conversion-"))
    controller.go_to(finding.place, finding.layer)
    controller.wait_until_idle()
    assert (controller.workspace.view, controller.failure) == ("gates", "")
    return controller


@pytest.mark.parametrize(
    ("planted", "layer", "signal"),
    [
        ({"change": scaled("B", 0)}, 1, "input_gate"),
        ({"before": [("Mul", np.float32(3))]}, 0, "input"),
    ],
)
def test_the_curves_part_at_the_cursor(window, tmp_path, planted, layer, signal):
    controller = shown(window, tmp_path, stacked(**planted), stacked())
    at = controller.selection
    assert (at.layer, at.signal) == (layer, signal)
    reading = controller.preview.recording.reading(at.signal, controller.cursor, at.unit)
    assert abs(reading.error) > 0.05


def test_a_model_with_swapped_axes_can_be_shown(window, tmp_path):
    export = stacked(steps="time", batch_first=False)
    assert shown(window, tmp_path, export, stacked(steps="time")).preview.recording.complete
