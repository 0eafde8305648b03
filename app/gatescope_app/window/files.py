"""Opening and saving: by dialog, by dropping, from the samples and from the recent list."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from gatescope.api.arguments import checked_scaler
from gatescope.api.samples import SampleModel, samples
from gatescope.api.sources import LayerSpec, Sources
from gatescope.api.workspace_file import SUFFIX, is_sample, is_workspace
from gatescope.data import ImportOptions, Signal
from gatescope.edits.settings import Settings
from gatescope.errors import DataError, GatescopeError
from gatescope.graph.model import Model
from gatescope.run.experiment import opening_settings
from gatescope_app.dialogs.building import NewLayerDialog
from gatescope_app.dialogs.prompts import choose_path
from gatescope_app.models.preferences import Preferences, Recent
from gatescope_app.models.workspace import Selection, replace
from gatescope_app.shell.document import WORKSPACE_FILTER, Document, Then
from gatescope_app.shell.frame import Shell, always
from gatescope_app.views.lessons.lesson import LESSON_FILTER, LESSON_SUFFIX, is_lesson
from gatescope_app.widgets.basic import menu_text, tooltip
from gatescope_app.window.classify_files import Files, sort_files
from gatescope_app.window.inputs import MODEL_FILTER, Inputs
from gatescope_app.window.welcome import BROKEN_SAMPLE, TO_BROKEN_SAMPLE, Welcome

#: A map of fewer units is only a few stripes.
_FEWEST_MAPPED = 5
#: Shift+F10 opens context menus.
_KEYED_SAMPLES = 9


class FileCommands:
    def __init__(self, shell: Shell, document: Document, preferences: Preferences) -> None:
        self._shell, self._controller = shell, shell.controller
        self._document, self._preferences = document, preferences
        self._add_opening_actions()
        tip = "Read the model and its input from disk again, keeping the edits."
        shell.add_action(
            "File/open", "Reloa&d", self._reload, "Ctrl+F5", tip=tip, obstacle=shell.without_model
        )
        self.inputs = Inputs(shell)
        ways_on = {
            "Open Your Model…": self.open_action.trigger,
            TO_BROKEN_SAMPLE: self._open_broken_sample,
            "Learn How Gates Work": self._start_first_lesson,
        }
        self.welcome = Welcome(shell, preferences, ways_on)
        saving = partial(shell.add_action, "File/save", obstacle=shell.without_model)
        saving("&Save Workspace", document.save, "Ctrl+S")
        saving("Save Workspace &As…", document.save_as, "Ctrl+Shift+S")
        shell.add_action("File/quit", "&Quit", shell.close, "Ctrl+Q", obstacle=always)
        self._controller.session_changed.connect(self._remember_model)
        document.path_changed.connect(self._remember_workspace)

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open a model, a workspace, a lesson, or input for the open model; or several together."""
        if len(paths) == 1 and is_lesson(paths[0]):
            self._shell.lesson_wanted.emit(paths[0].absolute())
            return
        try:
            files = sort_files([path.absolute() for path in paths])
        except DataError as error:
            self._controller.report(error)
            return
        front_end: dict[str, Any] = {"vocabulary": files.vocabulary} if files.vocabulary else {}
        if files.scaler is None:
            self._open_files(files, front_end)
            return
        self._controller.previews.submit(
            "dropped scaler",
            lambda _: checked_scaler(files.scaler),
            lambda scaler: self._open_files(files, front_end | {"scaler": scaler}),
            failed=self._controller.report,
        )

    def _open_files(self, files: Files, front_end: Mapping[str, Any]) -> None:
        """`front_end` has the fields of `ImportOptions` that came with the files."""
        if (model := files.model) and is_workspace(model):
            self._document.after_asking(lambda: self._document.open(model))
        elif model:
            sources = Sources(
                model,
                data=files.data,
                labels=files.labels,
                targets=files.targets,
                reference=files.reference,
                options=ImportOptions(**front_end),
            )
            is_alone = not (files.data or files.labels or files.targets or front_end)
            with_input = partial(self.open_sources, then=self.inputs.confirm_guess)
            opening = self._open_beside_pins if is_alone else with_input
            self._document.after_asking(lambda: opening(sources))
        elif self._controller.session is None:
            self._controller.failed.emit("Open a model first, or drop it together with its input.")
        elif files.data:
            self.inputs.use_input(files.data, files.labels, files.targets, front_end)
        elif front_end:
            self.inputs.use_front_end(front_end, files.labels, files.targets)
        elif files.labels:
            self.inputs.use_labels(files.labels)
        elif files.targets:
            self.inputs.use_targets(files.targets)

    def open_sources(
        self,
        sources: Sources,
        settings: Callable[[Model], Settings] = opening_settings,
        then: Then = None,
    ) -> None:
        """If only the input does not fit, open the model without it and ask how to read it."""

        def retry(error: GatescopeError) -> None:
            given = sources.main_input
            is_there = given.exists() if isinstance(given, Path) else given is not None
            if not (isinstance(error, DataError) and given and is_there):
                self._controller.report(error)
                return
            stated = sources.options, sources.labels, sources.inputs, sources.targets
            ask = partial(self.inputs.ask_about_input, given, *stated)
            alone = replace(sources, data=None, text=None, labels=None, targets=None, inputs={})
            alone = replace(alone, options=ImportOptions(), drawn=None)
            self._controller.open(alone, settings, keeps_pins=True, then=ask)

        def begin() -> None:
            self._choose_view()
            self.welcome.greet()
            if then:
                then()

        self._controller.open(sources, settings, keeps_pins=True, then=begin, failed=retry)

    def open_sample(self, sample: SampleModel) -> None:
        """Another sample's input is no input for this one, even if its shape fits."""
        sources, present = Sources.of_sample(sample), self._controller.workspace.sources.data
        is_other_task = present is not None and present != sources.data and is_sample(present)
        opening = self.open_sources if is_other_task else self._open_beside_pins
        alone = (lambda _: Settings()) if sample.opens_in_float else opening_settings
        self._document.after_asking(lambda: opening(sources, alone))

    def _open_beside_pins(
        self, sources: Sources, alone: Callable[[Model], Settings] = opening_settings
    ) -> None:
        """While runs are pinned, the model takes over the input, the place and the precision."""
        controller, present = self._controller, self._controller.session
        if not (controller.pins and present):
            self.open_sources(sources, alone, then=self.inputs.confirm_guess)
            return
        precision = controller.settings.precision

        def settings(model: Model) -> Settings:
            is_float = opening_settings(model).precision != "shipped"
            return Settings(precision=precision if is_float else "shipped")

        def open_alone(error: GatescopeError) -> None:
            if not isinstance(error, DataError):
                controller.report(error)
                return
            message = f"{present.data.name} does not fit this model, so it was not kept: {error}"
            self.open_sources(sources, alone, then=lambda: self._shell.stage.banner.tell(message))

        selection = Selection(sequence=controller.selection.sequence)
        viewpoint = replace(controller.viewpoint, kept_units=())
        place = selection, viewpoint
        controller.open(
            sources, settings, *place, keeps_pins=True, keeps_input=True, failed=open_alone
        )

    def _open_broken_sample(self) -> None:
        self.sample_actions[BROKEN_SAMPLE].trigger()
        self._shell.docks["findings"].show()
        self._shell.docks["findings"].raise_()

    def _start_first_lesson(self) -> None:
        from gatescope_app.views.lessons.library import course
        from gatescope_app.views.lessons.player import Player

        self._shell.part(Player).go_to(next(iter(course().values())))

    def _choose_view(self) -> None:
        """Several layers open on the graph, and a layer too small for maps on its curves."""
        controller, session = self._controller, self._controller.session
        if session and len(session.model.layers) > 1:
            controller.show_view("model")
        elif session and session.model.layers[0].units < _FEWEST_MAPPED:
            controller.show_view("traces")
        elif controller.workspace.view == "model":
            controller.show_view("gates")

    def _add_opening_actions(self) -> None:
        shell = self._shell
        opening = partial(shell.add_action, "File/open", obstacle=always)
        opening("&New Layer…", self._build_layer, "Ctrl+N")
        tip = "A model, a workspace or a lesson. You can also drop files on the window."
        action = self.open_action = opening("&Open…", self._choose_model, "Ctrl+O", tip=tip)
        self._recent = shell.add_menu("File/open", "Open &Recent")
        self._recent.aboutToShow.connect(self._list_recent)
        menu = shell.add_menu("File/open", "Sampl&es")
        self.sample_actions: dict[str, QAction] = {}
        keys = {sample: f"Shift+F{k}" for k, sample in enumerate(samples()[:_KEYED_SAMPLES], 1)}
        for group in dict.fromkeys(sample.group for sample in samples()):
            members = QMenu(group, menu, toolTipsVisible=True)
            menu.addMenu(members)
            for sample in (sample for sample in samples() if sample.group == group):
                run, title = partial(self.open_sample, sample), menu_text(sample.title)
                self.sample_actions[sample.key] = shell.add_action(
                    members,
                    title,
                    run,
                    keys.get(sample, ()),
                    tip=sample.description,
                    obstacle=always,
                )
        shell.add_tool(action, "Open", "folder-open-outline")
        shell.add_tool(menu.menuAction(), "Samples", "flask-outline")

    def _choose_model(self) -> None:
        recent = self._preferences.recent
        both = {"Models, workspaces and lessons": (*MODEL_FILTER["Models"], SUFFIX, LESSON_SUFFIX)}
        choose_path(
            self._shell,
            "Open",
            lambda path: self.open_paths([path]),
            both | WORKSPACE_FILTER | LESSON_FILTER,
            start=Path(recent[0].path).parent if recent else None,
        )

    def _reload(self) -> None:
        self._controller.change_sources("Reload", model_hash="")

    def _build_layer(self) -> None:
        sources = self._controller.workspace.sources
        dialog = NewLayerDialog(
            self._shell,
            self._controller.previews,
            sources.recipe or LayerSpec(),
            sources.signal or Signal(),
        )

        def create() -> None:
            built = Sources(recipe=dialog.recipe(), signal=dialog.signal.value())
            self._document.after_asking(lambda: self.open_sources(built))

        dialog.accepted.connect(create)
        dialog.open()

    def _list_recent(self) -> None:
        self._recent.clear()
        for number, entry in enumerate(self._preferences.recent, 1):
            paths = [Path(path) for path in (entry.path, entry.data) if path]
            names = menu_text(" with ".join(path.name for path in paths))
            action = self._recent.addAction(f"&{number % 10}  {names}")
            action.setToolTip(tooltip(entry.path))
            action.triggered.connect(partial(self._reopen, entry))
        if not self._preferences.recent:
            self._recent.addAction("Nothing yet").setEnabled(False)

    def _reopen(self, entry: Recent) -> None:
        data = [Path(entry.data)] if entry.data and Path(entry.data).exists() else []
        self.open_paths([Path(entry.path), *data])

    def _remember_model(self) -> None:
        sources = self._controller.workspace.sources
        if sources.model and not is_sample(sources.model):
            data = str(sources.data.absolute()) if sources.data else None
            self._preferences.remember(Recent(str(sources.model.absolute()), data))

    def _remember_workspace(self) -> None:
        if self._document.path is not None:
            self._preferences.remember(Recent(str(self._document.path.absolute())))
