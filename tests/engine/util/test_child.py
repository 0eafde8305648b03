import importlib
import math
import os
import sys
import time

import pytest

from gatescope.errors import CancelledError, HostError
from gatescope.util import child
from gatescope.util.progress import stoppable

SLOW_WORK = """
import time
from gatescope.util import child

def parts(count):
    child.REPORT_SECONDS = 0.0
    for _ in range(count):
        time.sleep(0.1)
        child.still_working()
    return count
"""


def test_an_exception_in_the_child_becomes_a_message():
    with pytest.raises(HostError, match=r"domain|nonnegative"):
        child.call(math.sqrt, -1)


def test_a_crash_becomes_a_message_and_the_next_call_works():
    with pytest.raises(HostError, match="crashed"):
        child.call(os.abort)
    assert child.call(math.sqrt, 4) == 2


def test_a_hang_becomes_a_message(monkeypatch):
    monkeypatch.setattr(child, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(HostError, match="no answer"):
        child.call(time.sleep, 30)


def test_a_defect_in_the_child_stays_a_defect_and_brings_its_traceback():
    with pytest.raises(ImportError) as caught:
        child.call(importlib.import_module, "gatescope.missing")
    assert "in import_module" in caught.value.__notes__[0]


@pytest.fixture
def slow_work(tmp_path, monkeypatch):
    """A module that the child can import too."""
    (tmp_path / "slow_work.py").write_text(SLOW_WORK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    child.stop()
    yield importlib.import_module("slow_work")
    child.stop()


def test_many_calls_may_outlast_the_timeout_together(slow_work, monkeypatch):
    child.call(slow_work.parts, 0)
    monkeypatch.setattr(child, "TIMEOUT_SECONDS", 2.0)
    assert child.call(slow_work.parts, 30) == 30


def test_a_long_trip_can_be_cancelled(slow_work):
    def cancel():
        raise CancelledError("cancelled")

    with stoppable(cancel), pytest.raises(CancelledError):
        child.call(slow_work.parts, 10_000)
    assert child.call(math.sqrt, 4) == 2


def test_a_lane_with_its_own_child_does_not_wait_for_the_usual_one():
    usual = child.start()
    with child.own_child("previews"):
        assert child.call(os.getpid) == usual
        with child._slots[""].lock:
            assert child.call(os.getpid) != usual
    child.stop()


def test_a_failure_in_a_child_of_its_own_is_raised():
    with pytest.raises(HostError, match="argument"):
        child.call_alone(math.sqrt)
