"""Whether a window at rest shows what its workspace says."""

import numpy as np

from gatescope.run.experiment import Experiment
from gatescope_app.shell.view import View
from gatescope_app.views.signals.maps import SignalMap
from gatescope_app.views.signals.state import PlotState


def assert_fresh(window):
    """Returns how many heat maps were compared with a fresh run of the engine."""
    controller = window.controller
    _rest(window)
    preview = controller.preview
    if preview is None:
        assert controller.failure or controller.session is None, "nothing is shown, for no reason"
        return 0
    assert preview.session is controller.session
    assert (preview.settings, preview.place) == (controller.settings, controller.selection.place)
    for view in window.findChildren(View):
        redraws = type(view).refresh is not View.refresh
        if redraws and not view.visibleRegion().isEmpty():
            _assert_redrawing_changes_nothing(window, view)
    if not preview.recording.complete:  # it was cancelled, and shows the part that had run
        return 0
    return _compare_maps(window, *_fresh_traces(preview))


def _rest(window):
    for _ in range(2):  # painting may ask the workers for more
        window.controller.wait_until_idle()
        window.repaint()
    window.controller.wait_until_idle()


def _steady_picture(window, view):
    """Focus and layout changes arrive late. A stale view is steady too, so it is still caught."""
    picture = view.grab().toImage()
    for _ in range(5):
        window.controller.wait_until_idle()
        earlier, picture = picture, view.grab().toImage()
        if picture == earlier:
            break
    return picture


def _assert_redrawing_changes_nothing(window, view):
    before = _steady_picture(window, view)
    view.refresh()
    _rest(window)
    assert view.grab().toImage() == before, f"{type(view).__name__} was stale"


def _fresh_traces(preview):
    session, settings = preview.session, preview.settings
    experiment = Experiment(session.model, session.data, session.reference, session.sources.state)
    variants = experiment.variant(settings), experiment.reference(settings)
    runs = (experiment.run(variant, [preview.episode]) for variant in variants)
    return [run.traces[preview.layer.index] for run in runs]


def _compare_maps(window, subject, reference):
    controller, name = window.controller, window.controller.workspace.view
    preview = controller.preview
    row = preview.sequence % preview.session.data.rows * preview.rows + preview.row
    ours, theirs = subject.real("output")[row], reference.real("output")[row]
    last = preview.recording.steps - 1
    preview.recording.load(last)
    reading = preview.recording.reading("output", last, 0)
    np.testing.assert_equal((reading.variant, reading.reference), (ours[-1, 0], theirs[-1, 0]))
    showing = PlotState.of(controller).options.showing
    if name != "gates" or showing not in ("subject", "reference", "error"):
        return 0
    lanes = [lane for lane in window.view(name).figure.lanes if type(lane) is SignalMap]
    unpooled = [lane for lane in lanes if (lane.picture.span, lane.picture.units) == (1, 1)]
    for lane in unpooled:
        ours, theirs = subject.real(lane.signal)[row], reference.real(lane.signal)[row]
        expected = {"subject": ours, "reference": theirs, "error": ours - theirs}[showing]
        picture = lane.picture
        shown = expected[picture.start : picture.stop, lane.order]
        np.testing.assert_array_equal(picture.values, shown, lane.signal)
    return len(unpooled)
