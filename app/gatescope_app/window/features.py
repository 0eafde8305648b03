"""Everything that the window holds besides its frame."""

#: Modules with `install(shell: Shell)`, in the order of their tabs, docks and menu entries.
#: They are imported after the first paint, on the UI thread: import heavy libraries on demand.
FEATURES: tuple[str, ...] = (
    "gatescope_app.views.signals.feature",
    "gatescope_app.views.diagnosis.feature",
    "gatescope_app.views.cell.feature",
    "gatescope_app.views.diagnosis.docks",
    "gatescope_app.views.compare.feature",
    "gatescope_app.views.repair.feature",
    "gatescope_app.views.lessons.feature",
)
