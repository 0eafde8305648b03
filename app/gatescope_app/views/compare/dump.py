"""Comparing with values that a device recorded."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import get_args

from PySide6.QtWidgets import QComboBox

from gatescope.checking.results import Match
from gatescope.comparison import Comparison
from gatescope.comparison.dump.options import Layout, Meaning, RawType
from gatescope.layers import RUNTIME_NAMES, signals_of
from gatescope_app.dialogs.base import FieldForm, choice_box, number_box
from gatescope_app.models.preview import Preview
from gatescope_app.shell.frame import Shell
from gatescope_app.views.compare.dialog import ComparisonDialog
from gatescope_app.widgets.basic import button, row


class DumpDialog(ComparisonDialog):
    def __init__(self, shell: Shell, preview: Preview, path: Path) -> None:
        about = f"{path.name}, against the run on {preview.session.data.name}."
        super().__init__(shell, preview, "Compare a device dump", about)
        self._path = path
        model, fields = self.session.model, row(spacing=24)
        self.choices.addLayout(fields)
        left, middle, right = FieldForm(fields), FieldForm(fields), FieldForm(fields)
        signals = [name for layer in model.layers for name in signals_of(layer.kind)]
        signals += [f"model_output{j}" for j in range(len(model.graph.outputs))]
        self.signal = left.add("Signal", _choice(dict.fromkeys(signals)))
        self.layer = left.add("Layer", _choice(range(len(model.layers))))
        self.order = middle.add("Layout", _choice(get_args(Layout)), "The order of the values.")
        tip = "Whether the values are integer codes or real numbers."
        self.values = middle.add("Values", _choice(get_args(Meaning)), tip)
        tip = "Read the file as raw, little-endian numbers of this type."
        self.dtype = right.add("Raw type", _choice(get_args(RawType)), tip)
        last, tip = self.session.experiment.sequences - 1, "Where in the input the dump starts."
        self.sequence = right.add("First sequence", number_box(0, 0, last), tip)
        self.sequence.setKeyboardTracking(False)
        self.adopt = button("", self._adopt)
        self.buttons.insertWidget(0, self.adopt)
        for box in (self.signal, self.layer, self.order, self.values, self.dtype):
            box.currentIndexChanged.connect(self._start)
        self.sequence.valueChanged.connect(self._start)
        self._start()

    def present(self, comparison: Comparison) -> None:
        super().present(comparison)
        if match := self._match:
            ways = (match.runtime and RUNTIME_NAMES[match.runtime], match.state)
            self.adopt.setText(f"Switch to {', '.join(way for way in ways if way)}")
            self.adopt.setToolTip("Run the model in the way that reproduces the dump.")
            self.adopt.show()

    @property
    def _match(self) -> Match | None:
        comparison = self.report.comparison
        return comparison.matches[0] if comparison and comparison.matches else None

    def _adopt(self) -> None:
        match = self._match
        self.accept()
        if match and match.runtime:
            self.controller.set_settings(replace(self.settings, runtime=match.runtime), "Runtime")
        if match and match.state:
            self.controller.change_sources("State", state=match.state)

    def _start(self) -> None:
        self.adopt.hide()
        self.compare(
            self.settings,
            dump=self._path,
            signal=self.signal.currentData(),
            layer=self.layer.currentData(),
            dtype=self.dtype.currentData(),
            layout=self.order.currentData(),
            values=self.values.currentData(),
            sequence=self.sequence.value(),
        )


def _choice(values: Iterable[object]) -> QComboBox:
    return choice_box({None: "Automatic", **{value: str(value) for value in values}})
