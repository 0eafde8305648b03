import gc
import weakref
from collections import Counter
from copy import copy

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication

from gatescope.api.samples import sample
from gatescope.host import loaded
from gatescope.util import child
from gatescope_app.views.cell.canvas import Canvas
from gatescope_app.views.cell.typeset import formula, plain
from tests.support.samples import small_copy
from tests.support.window import diagnose_only_when_asked


def census(window):
    """The program's live Python objects by class, and the window's Qt objects."""
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    for typeset in (plain, formula):  # bounded caches, which each new number fills further
        typeset.cache_clear()
    for canvas in window.findChildren(Canvas):  # its design may or may not be a cache's key too
        canvas._design = copy(canvas._design)
    gc.collect()
    kinds = Counter(map(type, gc.get_objects()))
    ours = (kind for kind in kinds if str(kind.__module__).startswith(("gatescope", "pyqtgraph")))
    counts = Counter({kind.__name__: kinds[kind] for kind in ours})
    return counts + Counter(QObject=len(window.findChildren(QObject)))


def test_objects_do_not_pile_up_over_100_loads(window, tmp_path):
    controller, views = window.controller, window.view_names
    models = [small_copy(sample(k), tmp_path) for k in ("clipped", "miscalibrated", "gru", "rnn")]
    round_trip = len(models) * len(views)  # every model in every view
    child.stop()
    diagnose_only_when_asked(window)
    counts, sessions = [], weakref.WeakSet()
    for load in range(1, 101):
        window.files.open_paths(models[load % len(models)])
        controller.show_view(views[load // len(models) % len(views)])
        controller.wait_until_idle()
        assert controller.preview
        sessions.add(controller.session)
        if load in (100 - round_trip, 100):
            counts.append((census(window), child.call(loaded.count)))
    (early, early_caches), (late, late_caches) = counts
    assert dict(late - early) == {}
    assert set(sessions) == {controller.session}
    assert late_caches == early_caches
