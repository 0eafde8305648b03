"""Adds the three comparisons to Tools. Their dialogs are imported when first opened."""

from pathlib import Path

from gatescope_app.dialogs.prompts import choose_path
from gatescope_app.shell.frame import Shell

_DUMPS = {"Dumps": (".npz", ".npy", ".csv", ".tsv", ".txt", ".log", ".bin", ".raw", ".dat")}


def install(shell: Shell) -> None:
    controller = shell.controller

    def compare_runtimes() -> None:
        from gatescope_app.views.compare.runtimes import RuntimesDialog

        if controller.preview:
            RuntimesDialog(shell, controller.preview).open()

    def check_real() -> None:
        from gatescope_app.views.compare.runtimes import RealDialog

        if controller.preview:
            RealDialog(shell, controller.preview).open()

    def compare_dump(path: Path) -> None:
        from gatescope_app.views.compare.dump import DumpDialog

        if controller.preview:
            DumpDialog(shell, controller.preview, path).open()

    def choose_dump() -> None:
        choose_path(shell, "Open a device dump", compare_dump, _DUMPS)

    tip = "Find the first step, unit and stage where another runtime's arithmetic differs."
    shell.add_action("Tools/analyse", "&Compare Runtimes…", compare_runtimes, tip=tip)
    tip = "Run the file in LiteRT, TFLite Micro or ONNX Runtime, and compare it with what is shown."
    shell.add_action("Tools/analyse", "Chec&k Against the Real Runtime…", check_real, tip=tip)
    tip = "Find the first value recorded on a device that differs from what is shown."
    shell.add_action("Tools/analyse", "Compare a De&vice Dump…", choose_dump, tip=tip)
