"""Comparing with another runtime's arithmetic, and with a real runtime."""

from dataclasses import replace

from PySide6.QtWidgets import QComboBox

from gatescope.comparison import Comparison, Divergence
from gatescope.comparison.arithmetics import arithmetic_name
from gatescope.host.litert_interpreters import installed
from gatescope.layers import RUNTIME_NAMES, TARGETS
from gatescope_app.dialogs.base import FieldForm, choice_box
from gatescope_app.models.preview import Preview, run_preview
from gatescope_app.shell.frame import Shell
from gatescope_app.views.compare.dialog import ComparisonDialog, summary
from gatescope_app.views.signals.state import PlotState


class RuntimesDialog(ComparisonDialog):
    def __init__(self, shell: Shell, preview: Preview) -> None:
        about = (
            f"Runs all of the input as shown, in {arithmetic_name(preview.variant)} arithmetic, "
        )
        super().__init__(shell, preview, "Compare runtimes", f"{about}and again in another's.")
        own = {part.runtime for part in preview.variant.resolved}
        others = {runtime: RUNTIME_NAMES[runtime] for runtime in TARGETS if {runtime} != own}
        self.runtime = FieldForm(self.choices).add("Against", choice_box(others))
        self.runtime.setCurrentIndex(
            self.runtime.findData("tflm" if own == {"litert"} else "litert")
        )
        self.runtime.currentIndexChanged.connect(self._start)
        self._start()

    def show_place(self, comparison: Comparison, at: Divergence) -> None:
        """Also overlay the other runtime, as the pinned run."""
        super().show_place(comparison, at)
        controller, banner, session = self.controller, self.shell.stage.banner, self.session
        settings = replace(self.settings, runtime=self.runtime.currentData())
        selection = controller.selection

        def overlay(other: Preview) -> None:
            said = summary(comparison, at)
            if (pin := controller.pins.add(other)) is None:
                banner.tell(f"{said} {controller.pins.obstacle(other)}")
                return
            PlotState.of(controller).set(showing="change", pin=pin.letter)
            runs = f"Run {pin.letter} is {comparison.theirs}, and the live run {comparison.ours}."
            banner.tell(f"{said} {runs}", ("Unpin", lambda: controller.pins.remove(pin.letter)))

        controller.jobs.submit(
            "compare/overlay",
            lambda task: run_preview(session, settings, selection, None, task, lambda _: None),
            overlay,
            title=f"Running {comparison.theirs}",
        )

    def _start(self) -> None:
        self.compare(self.settings, against=self.runtime.currentData())


class RealDialog(ComparisonDialog):
    def __init__(self, shell: Shell, preview: Preview) -> None:
        about = "Runs all of the input through the runtime itself, and through Gatescope."
        super().__init__(shell, preview, "Check against the real runtime", about)
        self.runtime = FieldForm(self.choices).add("Runtime", QComboBox())
        is_tflite = self.session.model.format == "tflite"
        if not is_tflite:
            self.runtime.addItem("The format's own, or one that runs its exported layers", None)
        self.runtime.addItem(RUNTIME_NAMES["litert"], "litert")
        absent = "" if installed("tflm") else " (not installed)"
        self.runtime.addItem(RUNTIME_NAMES["tflm"] + absent, "tflm")
        shown = preview.variant.resolved[0].runtime if is_tflite else self.settings.runtime
        self.runtime.setCurrentIndex(max(self.runtime.findData(shown), 0))
        self.runtime.currentIndexChanged.connect(self._start)
        self._start()

    def _start(self) -> None:
        self.compare(replace(self.settings, runtime=self.runtime.currentData()), real=True)
