import threading

import pytest

from gatescope.errors import DataError
from gatescope_app.controllers.scheduler import Scheduler
from gatescope_app.controllers.tasks import TaskQueue


@pytest.fixture
def queue(qtbot):
    return TaskQueue(Scheduler())


def held(gate, value):
    """Work that cannot be cancelled, and ends when the gate opens."""
    return lambda task: gate.wait(10) and value


def test_only_the_latest_of_a_key_is_delivered(queue, qtbot):
    gate, results, started = threading.Event(), [], []
    queue.submit("a", held(gate, 1), results.append)
    queue.submit("a", started.append, results.append)
    queue.submit("a", lambda task: 3, results.append)
    gate.set()
    qtbot.waitUntil(lambda: not queue.busy)
    assert (results, started) == ([3], [])


def test_a_drag_still_shows_the_run_it_overtook(queue, qtbot, monkeypatch):
    monkeypatch.setattr("gatescope_app.controllers.tasks.GRACE_SECONDS", 60)
    gate, results = threading.Event(), []
    queue.submit("a", held(gate, 1), results.append)
    queue.submit("a", lambda task: 2, results.append, with_grace=True)
    gate.set()
    qtbot.waitUntil(lambda: not queue.busy)
    assert results == [1, 2]


def test_a_slow_key_does_not_hold_up_another(queue, qtbot):
    gate, results = threading.Event(), []
    queue.submit("slow", held(gate, "slow"), results.append)
    queue.submit("quick", lambda task: "quick", results.append)
    qtbot.waitUntil(lambda: results == ["quick"])
    gate.set()
    qtbot.waitUntil(lambda: results == ["quick", "slow"])


def test_cancelling_stops_work_at_its_next_report(queue, qtbot):
    results, partials = [], []

    def endless(task):
        task.publish(threading.current_thread())
        while True:
            task(0.5, "Working")

    task = queue.submit("a", endless, results.append, partial=partials.append)
    qtbot.waitUntil(lambda: bool(partials) and task.share == 0.5)
    queue.cancel("a")
    qtbot.waitUntil(lambda: not queue.busy)
    assert results == []
    assert partials[0] is not threading.main_thread()


def test_errors_reach_the_ui_thread(queue, qtbot):
    def refuse(task):
        raise DataError("no")

    with qtbot.waitSignal(queue.failed) as caught:
        queue.submit("a", refuse, pytest.fail)
    assert str(caught.args[0]) == "no"
    with qtbot.captureExceptions() as raised:
        queue.submit("a", lambda task: 1 / 0, pytest.fail)
        qtbot.waitUntil(lambda: not queue.busy)
    assert [kind for kind, _, _ in raised] == [ZeroDivisionError]
