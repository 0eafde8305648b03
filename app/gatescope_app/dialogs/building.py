"""Recipes: a new layer, a generated signal, and what is assumed about a model."""

from collections.abc import Callable, Sequence
from typing import get_args

from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QLineEdit, QWidget

from gatescope.api.session import open_session
from gatescope.api.sources import LayerSpec, Sources
from gatescope.data import SIGNAL_SHAPES, Signal, generate
from gatescope.data.generated import DEFAULT_STEPS
from gatescope.data.layout import Layout
from gatescope.errors import DataError
from gatescope.graph.model import Assumption, Model
from gatescope.layers import Array, Kind
from gatescope.layers.build import MAX_BUILT_WIDTH
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.tasks import TaskQueue
from gatescope_app.dialogs.base import Dialog, FieldForm, number_box, switch
from gatescope_app.dialogs.importing import Sparkline
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import column, label, row, sentence_case
from gatescope_app.widgets.theme import SPACE

MAX_STEPS, MAX_SEQUENCES, MAX_SEED = 10_000_000, 100_000, 999_999
_PREVIEWED_STEPS = 5000
_KINDS: tuple[Kind, ...] = get_args(Kind)


class SignalFields:
    def __init__(self, form: FieldForm, signal: Signal) -> None:
        self.shape = form.add("Shape", QComboBox())
        self.shape.addItems([shape.capitalize() for shape in SIGNAL_SHAPES])
        self.shape.setCurrentIndex(SIGNAL_SHAPES.index(signal.shape))
        self.steps = form.add("Steps", number_box(signal.steps or 0, 0, MAX_STEPS, "Automatic"))
        self.sequences = form.add("Sequences", number_box(signal.sequences, 1, MAX_SEQUENCES))
        amplitude = QDoubleSpinBox(maximum=1000.0, singleStep=0.25, value=signal.amplitude)
        tip = "1 fills the range of a quantized input, or ±1 for a float one."
        self.amplitude = form.add("Amplitude", amplitude, tip)
        self.seed = form.add("Signal seed", number_box(signal.seed, 0, MAX_SEED))

    def value(self) -> Signal:
        return Signal(
            SIGNAL_SHAPES[self.shape.currentIndex()],
            self.steps.value() or None,
            self.sequences.value(),
            self.amplitude.value(),
            self.seed.value(),
        )


class SignalPreview(QWidget):
    """The first sequence that the fields would generate, or why there would be none."""

    def __init__(
        self,
        dialog: Dialog,
        queue: TaskQueue,
        fields: SignalFields,
        model: Callable[[], Model | LayerSpec],
    ) -> None:
        super().__init__()
        self._fields, self._model = fields, model
        self.plot, self.remark = Sparkline(), label(role="muted", wrap=True)
        self.setLayout(column(self.plot, self.remark, None))
        self.setMinimumSize(theme.current().scaled(470), self.plot.maximumHeight())
        self._signal: AsyncValue[Array] = AsyncValue(queue, f"signal {id(self)}", is_brief=True)
        self._signal.changed.connect(self._show)
        dialog.finished.connect(self._signal.discard)
        fields.shape.currentIndexChanged.connect(self.request)
        for box in (fields.steps, fields.sequences, fields.amplitude, fields.seed):
            box.valueChanged.connect(self.request)
        dialog.content.addWidget(self)
        self.request()

    def request(self) -> None:
        key = self._model(), self._fields.value()
        self._signal.request(key, lambda _: _first_sequence(*key), subject=self._fields)

    def _show(self) -> None:
        signal, failure = self._signal.value, self._signal.failure
        self.plot.present(signal, fits=True)
        self.remark.setText(sentence_case(failure))
        self.remark.setVisible(bool(failure))


def _first_sequence(of: Model | LayerSpec, signal: Signal) -> Array:
    """A signal depends on how many sequences it has, so it is previewed whole or not at all."""
    steps = signal.steps or DEFAULT_STEPS
    if steps > _PREVIEWED_STEPS or steps * signal.sequences > 16 * _PREVIEWED_STEPS:
        raise DataError("this signal is too long to preview.")
    model = of if isinstance(of, Model) else open_session(Sources(recipe=of)).model
    layout = Layout.of(model)
    calls = generate(model, signal).groups[0][layout.port.name]
    return layout.real_steps(calls if layout.streaming else calls[:1])


class SignalDialog(Dialog):
    def __init__(self, parent: QWidget, queue: TaskQueue, model: Model, signal: Signal) -> None:
        sentence = "A test signal shows how the layer behaves. Judge quantization on real input."
        super().__init__(parent, "Generate a signal", sentence, "Generate")
        self.signal = SignalFields(FieldForm(self.content), signal)
        self.preview = SignalPreview(self, queue, self.signal, lambda: model)


class NewLayerDialog(Dialog):
    def __init__(
        self, parent: QWidget, queue: TaskQueue, recipe: LayerSpec, signal: Signal
    ) -> None:
        sentence = "An untrained layer with seeded random weights, run on a generated signal."
        super().__init__(parent, "New layer", sentence, "Create")
        layer, signal_side = column(label("Layer", "heading")), column(label("Signal", "heading"))
        self.content.addLayout(row(layer, signal_side, spacing=3 * SPACE))
        form = FieldForm(layer)
        self.kind = form.add("Kind", QComboBox())
        self.kind.addItems([kind.upper() for kind in _KINDS])
        self.inputs = form.add("Inputs", number_box(recipe.inputs, 1, MAX_BUILT_WIDTH))
        self.units = form.add("Units", number_box(recipe.units, 1, MAX_BUILT_WIDTH))
        outputs = number_box(recipe.projection or 0, 0, MAX_BUILT_WIDTH, "None")
        self.projection = form.add("Projection", outputs, "The number of projected outputs.")
        self.seed = form.add("Weight seed", number_box(recipe.seed, 0, MAX_SEED))
        self.cifg = form.add("", switch("CIFG", recipe.cifg))
        self.peephole = form.add("", switch("Peephole", recipe.peephole))
        self.layer_norm = form.add("", switch("Layer norm", recipe.layer_norm))
        self.reset_after = form.add("", switch("Reset after", recipe.reset_after))
        self.bidirectional = form.add("", switch("Bidirectional", recipe.bidirectional))
        self.signal = SignalFields(FieldForm(signal_side), signal)
        signal_side.addStretch()
        self.preview = SignalPreview(
            self, queue, self.signal, lambda: LayerSpec(inputs=self.inputs.value(), units=1)
        )
        self.inputs.valueChanged.connect(self.preview.request)
        self.kind.currentIndexChanged.connect(self._offer_options)
        self.kind.setCurrentIndex(_KINDS.index(recipe.kind))
        self._offer_options()

    def recipe(self) -> LayerSpec:
        return LayerSpec(
            kind=_KINDS[self.kind.currentIndex()],
            inputs=self.inputs.value(),
            units=self.units.value(),
            seed=self.seed.value(),
            cifg=self.cifg.isChecked(),
            peephole=self.peephole.isChecked(),
            projection=self.projection.value() or None,
            layer_norm=self.layer_norm.isChecked(),
            bidirectional=self.bidirectional.isChecked(),
            reset_after=self.reset_after.isChecked(),
        )

    def _offer_options(self) -> None:
        lstm_only = (self.projection, self.cifg, self.peephole, self.layer_norm)
        owners: dict[QWidget, str] = {**dict.fromkeys(lstm_only, "lstm"), self.reset_after: "gru"}
        for option, owner in owners.items():
            option.setEnabled(owner == _KINDS[self.kind.currentIndex()])
            option.setToolTip(f"An option of the {owner.upper()} only.")


class AssumptionsDialog(Dialog):
    def __init__(self, parent: QWidget, assumptions: Sequence[Assumption]) -> None:
        sentence = "The file does not record these. Correct them to match how the model is used."
        super().__init__(parent, "Assumptions about the model", sentence, "Apply")
        form = FieldForm(self.content)
        self.fields = {item.key: form.add(item.question, _field_for(item)) for item in assumptions}
        self._before = {item.key: item.value for item in assumptions}

    def changes(self) -> dict[str, str]:
        answers = {
            key: field.currentText() if isinstance(field, QComboBox) else field.text()
            for key, field in self.fields.items()
        }
        return {key: value for key, value in answers.items() if value != self._before[key]}


def _field_for(assumption: Assumption) -> QComboBox | QLineEdit:
    if not assumption.choices:
        return QLineEdit(assumption.value)
    box = QComboBox()
    box.addItems(assumption.choices)
    box.setCurrentText(assumption.value)
    return box
