"""Changing what goes with the open model: its input, task, reference and assumptions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QMenu

from gatescope import data, loading
from gatescope.api.workspace_file import is_sample
from gatescope.data import DrawnInput, ImportOptions, Signal, TypedText
from gatescope.data.audio_features import STAGES
from gatescope.data.truth import AnswerForm
from gatescope.errors import GatescopeError
from gatescope_app.dialogs.building import AssumptionsDialog, SignalDialog
from gatescope_app.dialogs.classes import ClassesDialog
from gatescope_app.dialogs.importing import ImportDialog
from gatescope_app.dialogs.prompts import choose_path
from gatescope_app.shell.frame import Obstacle, Shell

if TYPE_CHECKING:
    from gatescope_app.views.signals.drawing_pad import DrawingPad

MODEL_FILTER = {"Models": tuple(loading.SUFFIXES)}
DATA_FILTER = {"Data": tuple(data.SUFFIXES)}


class Inputs:
    def __init__(self, shell: Shell) -> None:
        self._shell, self._controller = shell, shell.controller
        shell.controller.preview_changed.connect(self._show_pad)
        #: The same actions again, for the model panel's rows.
        self.menus = {
            name: QMenu(shell, toolTipsVisible=True)
            for name in ("input", "front end", "labels", "reference", "assumed")
        }
        add = self._add_action
        add("input", "Open &Input…", self._choose_input, "Ctrl+I")
        add("input", "Open Input &Folder…", self._choose_folder, "Ctrl+Shift+O")
        tip = "Change this sequence with the mouse or the keys, and see the gates answer at once."
        add("input", "Dra&w or Type the Input", self._draw, "I", shell.without_preview, tip)
        drawing = self.menus["input"].actions()[-1]
        drawing.setIconText("Draw")
        shell.controller.session_changed.connect(
            lambda: drawing.setIconText("Type" if self._is_text else "Draw")
        )
        self.menus["input"].setDefaultAction(drawing)
        add("input", "Stop Drawing", self._stop_drawing, "Shift+I", self._without_drawing)
        add("input", "Type &Text…", self._type_text, "Ctrl+Shift+T")
        add("input", "Input O&ptions…", self.reimport, "Ctrl+Shift+I", self._without("data"))
        self.menus["front end"].addAction(self.menus["input"].actions()[-1])
        add("input", "&Generate a Signal…", self._generate, "Ctrl+G")
        add("labels", "Open &Labels…", self._choose_labels, "Ctrl+L", self._without("data"))
        add("labels", "Remove Labels", lambda: self.use_labels(None), "", self._without("labels"))
        add("labels", "Name the Classes…", self._name_classes, "")
        add("labels", "Open Targets…", self._choose_targets, "", self._without("data"))
        add(
            "labels", "Remove Targets", lambda: self.use_targets(None), "", self._without("targets")
        )
        add("reference", "Open Referen&ce…", self._choose_reference, "Ctrl+R")
        add("reference", "Remove Reference", self._drop_reference, "", self._without("reference"))
        add("assumed", "Assu&mptions…", self._assume, "Ctrl+Shift+M", self._without_assumptions)

    def use_input(
        self,
        path: Path,
        labels: Path | None = None,
        targets: Path | None = None,
        front_end: Mapping[str, Any] | None = None,
    ) -> None:
        """Use a file that fits as it is; for any other, ask how to read it.

        The front end belongs to the model, so it stays for another file of the same kind.
        """
        sources, options = self._controller.workspace.sources, ImportOptions()
        if sources.data and sources.data.suffix.lower() == path.suffix.lower():
            kept = sources.options.given(*STAGES["mfcc"], "text")
            kept |= {} if labels or targets else sources.options.given("targets")
            options = ImportOptions(**kept, scaler=sources.options.scaler)
        elif sources.main_input is None:  # they came ahead of the input
            options = sources.options
        options = replace(options, **(front_end or {}))

        def ask(error: GatescopeError) -> None:
            if path.exists():
                self.ask_about_input(path, options, labels, sources.inputs, targets)
            else:
                self._controller.report(error)

        self._change_input(
            ask, self.confirm_guess, data=path, labels=labels, targets=targets, options=options
        )

    def use_front_end(
        self, front_end: Mapping[str, Any], labels: Path | None, targets: Path | None
    ) -> None:
        """Read the present input with a scaler or a vocabulary, or keep them for the next one."""
        sources = self._controller.workspace.sources
        scaling = "none" if "scaler" in front_end else sources.options.scaling
        options = replace(sources.options, scaling=scaling, **front_end)
        if not (labels or targets):
            labels, targets = sources.labels, sources.targets

        def ask(error: GatescopeError) -> None:
            if given := sources.main_input:
                self.ask_about_input(given, options, labels, sources.inputs, targets)
            else:
                self._controller.report(error)

        self._controller.change_sources(
            "Front end", ask, options=options, labels=labels, targets=targets
        )

    def confirm_guess(self) -> None:
        """Show an audio front end that rests on nothing but the model's width."""
        session = self._controller.session
        is_spectral = session and "fft_size" in session.data.front_end
        if session and is_spectral and not session.sources.options.given(*STAGES["mfcc"]):
            self.reimport()

    def ask_about_input(
        self,
        given: Path | TypedText,
        options: ImportOptions,
        labels: Path | None,
        inputs: Mapping[str, Path],
        targets: Path | None = None,
    ) -> None:
        if (session := self._controller.session) is None:
            return
        queue = self._controller.previews
        stated = options, labels, inputs, targets, session.sources.classes
        dialog = ImportDialog(self._shell, queue, session.model, given, *stated)

        def use() -> None:
            chosen = dialog.given
            main: dict[str, Any] = (
                {"data": chosen} if isinstance(chosen, Path) else {"text": chosen.text}
            )
            main |= {"targets": dialog.targets, "classes": dialog.classes}
            self._change_input(
                **main, options=dialog.options, labels=dialog.labels, inputs=dialog.inputs
            )

        dialog.accepted.connect(use)
        dialog.open()

    def use_labels(self, path: Path | None) -> None:
        if path is not None and (reason := self._without("data")()):
            self._controller.failed.emit(f"{path}: labels need an input. {reason}")
        else:
            options = self._options_without("targets")
            self._controller.change_sources("Labels", labels=path, targets=None, options=options)

    def use_targets(self, path: Path | None) -> None:
        """A file that does not fit as it is may need a column or a horizon, so that is asked."""
        sources = self._controller.workspace.sources
        if (given := sources.main_input) is None:
            self._controller.failed.emit(f"{path}: targets need an input. No input file is open.")
            return
        options = replace(sources.options, label_column=None, target_column=None)

        def ask(error: GatescopeError) -> None:
            if path and path.exists():
                self.ask_about_input(given, options, None, sources.inputs, path)
            else:
                self._controller.report(error)

        options = options if path else self._options_without("targets")
        self._controller.change_sources(
            "Targets", ask, labels=None, classes=(), targets=path, options=options
        )

    def _options_without(self, group: str) -> ImportOptions:
        defaults = {name: getattr(ImportOptions, name) for name in ImportOptions.names(group)}
        return replace(self._controller.workspace.sources.options, **defaults)

    def _name_classes(self) -> None:
        if (session := self._controller.session) is None:
            return
        width = AnswerForm.of(session.model).width
        dialog = ClassesDialog(self._shell, session.data.classes, width, self._folder())
        dialog.accepted.connect(
            lambda: self._controller.change_sources("Classes", classes=dialog.names())
        )
        dialog.open()

    def _choose_targets(self) -> None:
        start = self._folder()
        choose_path(self._shell, "Open Targets", self.use_targets, DATA_FILTER, start=start)

    def _add_action(
        self,
        menu: str,
        text: str,
        run: Callable[[], None],
        keys: str,
        obstacle: Obstacle | None = None,
        tip: str = "",
    ) -> None:
        obstacle = obstacle or self._shell.without_model
        self.menus[menu].addAction(
            self._shell.add_action("File/data", text, run, keys, tip=tip, obstacle=obstacle)
        )

    def _without(self, source: str) -> Obstacle:
        reason = f"No {'input' if source == 'data' else source} file is open."
        field = "main_input" if source == "data" else source
        return lambda: None if getattr(self._controller.workspace.sources, field) else reason

    def _without_assumptions(self) -> str | None:
        session = self._controller.session
        return None if session and session.model.assumptions else "Nothing is assumed."

    def _change_input(
        self,
        failed: Callable[[GatescopeError], None] | None = None,
        then: Callable[[], None] | None = None,
        **given: Any,
    ) -> None:
        blank: dict[str, Any] = dict.fromkeys(("data", "text", "signal", "labels", "targets"))
        blank |= {"options": ImportOptions(), "inputs": {}, "drawn": None}
        if given.get("targets"):
            given["classes"] = ()
        self._controller.change_sources("Input", failed, then, **(blank | given))

    def _folder(self) -> Path | None:
        sources = self._controller.workspace.sources
        own = (path for path in (sources.data, sources.model) if path and not is_sample(path))
        return next((path.parent for path in own), None)

    def _choose_input(self) -> None:
        choose_path(self._shell, "Open Input", self.use_input, DATA_FILTER, start=self._folder())

    def _choose_folder(self) -> None:
        title = "Open a Folder as a Data Set"
        choose_path(self._shell, title, self.use_input, mode="folder", start=self._folder())

    def _choose_labels(self) -> None:
        choose_path(self._shell, "Open Labels", self.use_labels, DATA_FILTER, start=self._folder())

    def _choose_reference(self) -> None:
        def use(path: Path) -> None:
            self._controller.change_sources("Reference", reference=path)

        choose_path(self._shell, "Open the Float Source", use, MODEL_FILTER, start=self._folder())

    def _drop_reference(self) -> None:
        self._controller.change_sources("Reference", reference=None)

    def reimport(self) -> None:
        sources = self._controller.workspace.sources
        if given := sources.main_input:
            self.ask_about_input(
                given, sources.options, sources.labels, sources.inputs, sources.targets
            )

    def _draw(self) -> None:
        """It starts from the selected sequence, so at first nothing changes."""
        controller = self._controller
        if controller.slate is None:
            drawn = DrawnInput(controller.selection.sequence)
            controller.change_sources("Drawing", then=self._show_pad_for_typing, drawn=drawn)
        else:
            self._pad.take_focus()

    def _stop_drawing(self) -> None:
        self._controller.draw(None, "Stop drawing")

    def _without_drawing(self) -> str | None:
        return None if self._is_drawn else "The input is not drawn or typed."

    @cached_property
    def _pad(self) -> "DrawingPad":
        """Built only once something has run, since its plot imports the kernels."""
        from gatescope_app.views.signals.drawing_pad import DrawingPad

        pad, stage = DrawingPad(self._controller), self._shell.stage
        stage.box.insertWidget(stage.box.indexOf(stage.pages) + 1, pad)
        self._controller.session_changed.connect(lambda: pad.setVisible(self._is_drawn))
        return pad

    @property
    def _is_drawn(self) -> bool:
        return self._controller.slate is not None

    @property
    def _is_text(self) -> bool:
        session = self._controller.session
        return session is not None and session.data.axes.codec is not None

    def _show_pad(self) -> None:
        if self._is_drawn and self._controller.preview:
            self._pad.show()

    def _show_pad_for_typing(self) -> None:
        """Numbers leave the keys to the window, until the command is given again."""
        self._pad.show()
        if self._is_text:
            self._pad.take_focus()

    def _type_text(self) -> None:
        """The dialog says how text is read. Once that is known, it can be typed in place."""
        sources = self._controller.workspace.sources
        if self._is_text and self._controller.preview and sources.text is None:
            self._draw()
            return
        options = ImportOptions(**sources.options.given("text"))
        self.ask_about_input(TypedText(sources.text or ""), options, None, sources.inputs)

    def _generate(self) -> None:
        if (session := self._controller.session) is None:
            return
        signal, queue = session.sources.signal or Signal(), self._controller.previews
        dialog = SignalDialog(self._shell, queue, session.model, signal)
        dialog.accepted.connect(lambda: self._change_input(signal=dialog.signal.value()))
        dialog.open()

    def _assume(self) -> None:
        if (session := self._controller.session) is None:
            return
        dialog = AssumptionsDialog(self._shell, session.model.assumptions)

        def apply() -> None:
            if changes := dialog.changes():
                assumptions = session.sources.assumptions | changes
                self._controller.change_sources("Assumptions", assumptions=assumptions)

        dialog.accepted.connect(apply)
        dialog.open()
