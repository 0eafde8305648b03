"""Adds Tools > Quantize and Tune, and File > Export. Their dialogs are imported on demand."""

from gatescope_app.shell.frame import Shell
from gatescope_app.views.diagnosis.findings import FindingsView
from gatescope_app.views.settings.panel import ModelPanel
from gatescope_app.widgets.basic import action_button


def install(shell: Shell) -> None:
    controller = shell.controller

    def open_export() -> None:
        from gatescope_app.views.repair.export_dialog import ExportDialog

        if controller.session:
            ExportDialog(shell, controller, controller.session).open()

    def open_quantize() -> None:
        from gatescope_app.views.repair.quantize_dialog import QuantizeDialog

        if controller.session:
            QuantizeDialog(shell, controller, controller.session).open()

    def is_written_back() -> bool:
        """A .tflite file can be written back as it is; any other model leaves whole."""
        is_own = controller.session is not None and controller.session.model.format == "tflite"
        return is_own and controller.settings.precision != "portable"

    def write_edited() -> None:
        (open_export if is_written_back() else open_quantize)()

    def without_writable() -> str | None:
        return shell.without_preview() if is_written_back() else without_real_input()

    def open_tune() -> None:
        from gatescope_app.views.repair.tune_dialog import TuneDialog

        if controller.session:
            TuneDialog(shell, controller, controller.session, write_edited).open()

    def without_real_input() -> str | None:
        if controller.workspace.sources.drawn:
            return "This needs real input. Click Done below the input that you drew or typed."
        if controller.session and controller.session.data.generated:
            return "This needs real input. Open some with File > Open Input."
        return shell.without_preview()

    tip = "Write the whole model as one integer file, for LiteRT or a microcontroller."
    quantize = shell.add_action(
        "Tools/repair",
        "&Quantize…",
        open_quantize,
        "Ctrl+Shift+E",
        tip=tip,
        obstacle=without_real_input,
    )
    shell.toolbar.addSeparator()
    shell.add_tool(quantize, "Quantize…", "chip", is_minor=True)
    tip = "Search for scales, clips and weight rounding that bring the output nearer the reference."
    tune = shell.add_action(
        "Tools/repair", "&Tune…", open_tune, "Ctrl+T", tip=tip, obstacle=without_real_input
    )
    tip = "Write the model as it is shown, one of its layers, or golden vectors."
    shell.add_action("File/export", "&Export Model…", open_export, "Ctrl+E", tip=tip)
    tip = "Write the model with your edits, checked in the real runtime."
    write = shell.add_action(
        "File/export", "&Write Edited Model…", write_edited, tip=tip, obstacle=without_writable
    )
    if isinstance(findings := shell.dock_view("findings"), FindingsView):
        findings.next_steps.addWidget(action_button("Write File…", write, "primary"))
    if panel := shell.findChild(ModelPanel):
        heading = panel.form.sections["arithmetic"].heading
        heading.addWidget(action_button("Tune…", tune, "link"))
