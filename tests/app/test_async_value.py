import pytest
from PySide6.QtCore import QEvent

from gatescope.errors import DataError
from gatescope_app.controllers.async_value import AsyncValue
from gatescope_app.controllers.tasks import TaskQueue
from gatescope_app.dialogs.import_fields import ScalerField
from tests.support.scheduler import ManualScheduler


@pytest.fixture
def queue(qapp):
    return TaskQueue(ManualScheduler())


def finish(queue):
    while queue.busy:
        queue.scheduler.wait()


def ask(value, key, log=None, **options):
    """Request the key's double, and note in `log` when that is really computed."""

    def work(task):
        if log is not None:
            log.append(key)
        return 2 * key

    return value.request(key, work, **options)


def arrivals(value):
    seen = []
    value.arrived.connect(lambda: seen.append((value.value, value.is_current, value.is_complete)))
    return seen


def test_a_key_is_computed_once_and_its_result_goes_with_it(queue):
    value, log = AsyncValue(queue, "double"), []
    assert ask(value, 1, log) is None
    ask(value, 1, log)
    finish(queue)
    assert (ask(value, 1, log), log, queue.busy) == (2, [1], False)
    assert ask(value, 2) is None


def test_a_stale_result_stands_in_for_the_same_subject_only(queue):
    value = AsyncValue(queue, "double")
    ask(value, 1, subject="a")
    finish(queue)
    assert (ask(value, 2, subject="a"), value.is_current) == (2, False)
    assert ask(value, 3, subject="b") is None


def test_a_result_that_was_overtaken_on_its_way_never_arrives(queue):
    value = AsyncValue(queue, "double")
    seen = arrivals(value)
    ask(value, 1, subject="a")
    queue.scheduler.work()
    ask(value, 2, subject="a")
    finish(queue)
    assert seen == [(4, True, True)]


def test_a_drag_shows_overtaken_results_as_stale(queue):
    value = AsyncValue(queue, "double", drag_interval=0)
    seen = arrivals(value)
    queue.set_dragging(True)
    for key in (1, 2, 3):
        ask(value, key, subject="a")
    finish(queue)
    assert seen == [(2, False, False), (6, True, True)]


def test_overtaken_work_never_replaces_a_current_result(queue):
    value = AsyncValue(queue, "double", is_brief=True)
    ask(value, 1, subject="a")
    finish(queue)
    ask(value, 2, subject="a")
    ask(value, 1, subject="a")
    finish(queue)
    assert (value.value, value.is_complete) == (2, True)


@pytest.mark.parametrize(("interval", "started"), [(None, []), (100, [1, 2]), (0, [1, 2, 3])])
def test_work_follows_a_drag_at_its_own_pace_and_ends_on_the_last_key(queue, interval, started):
    value, log = AsyncValue(queue, "double", drag_interval=interval), []
    queue.set_dragging(True)
    for key, milliseconds in ((1, 60), (2, 60), (3, 0)):
        ask(value, key, log)
        finish(queue)
        queue.scheduler.advance(milliseconds)
        while queue.scheduler.pending:
            queue.scheduler.work()
    assert log == started
    queue.set_dragging(False)
    finish(queue)
    assert value.value == 6


def test_a_debounce_starts_afresh_for_a_new_key_only(queue):
    value, log = AsyncValue(queue, "double", debounce=100), []
    for key in (1, 2, 2):
        ask(value, key, log)
        assert not queue.busy
        queue.scheduler.advance(60)
    finish(queue)
    assert log == [2]


def test_a_result_fills_in(queue):
    def work(task):
        task.publish([1])
        return [1, 2]

    value = AsyncValue(queue, "list")
    seen = arrivals(value)
    value.request("key", work)
    finish(queue)
    assert seen == [([1], True, False), ([1, 2], True, True)]


def test_failed_or_cancelled_work_waits_for_run_or_a_new_key(queue):
    def refuse(task):
        raise DataError("no")

    value = AsyncValue(queue, "double")
    value.request(1, refuse)
    finish(queue)
    assert (ask(value, 1), value.failure, queue.busy) == (None, "no", False)
    ask(value, 2)
    queue.cancel("double")
    finish(queue)
    assert (ask(value, 2), value.failure, value.is_cancelled, queue.busy) == (None, "", True, False)
    value.run(2, lambda task: 4)
    finish(queue)
    assert (value.value, value.is_stopped) == (4, False)


def test_kept_results_need_no_work(queue):
    value, log = AsyncValue(queue, "double", keep=2), []
    for key in (1, 2, 1, 3, 1, 2):
        ask(value, key, log, subject="a")
        finish(queue)
        assert value.value == 2 * key
    assert log == [1, 2, 3, 2]


def test_a_request_signals_nothing_so_that_it_can_be_made_while_painting(queue, qtbot):
    value = AsyncValue(queue, "double")
    with qtbot.assertNotEmitted(queue.changed), qtbot.assertNotEmitted(value.changed):
        ask(value, 1)
        ask(value, 2)
    finish(queue)


def test_a_field_that_is_closed_while_it_reads_hears_nothing(queue, qapp, tmp_path):
    field = ScalerField("scaler", None, None, queue)
    field.fill_from(tmp_path / "absent.json")
    field.deleteLater()
    for _ in range(2):
        qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert queue.tasks == {}
    finish(queue)
