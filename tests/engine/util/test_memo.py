import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatescope.errors import CancelledError
from gatescope.util.memo import Memo
from gatescope.util.progress import stoppable


def with_a_waiter(memo, finish, on_waiting=lambda: None):
    """Two futures for one key. `finish` ends the first's work once the second waits for it."""
    computing, waiting = threading.Event(), threading.Event()

    def compute():
        computing.set()
        assert waiting.wait(30)
        return finish()

    def check():
        waiting.set()
        on_waiting()

    def ask_too():
        assert computing.wait(30)
        with stoppable(check):
            return memo.get("key", lambda: "the waiter's")

    with ThreadPoolExecutor(2) as pool:
        return pool.submit(memo.get, "key", compute), pool.submit(ask_too)


def cancel():
    raise CancelledError("cancelled")


def test_a_second_thread_waits_instead_of_computing():
    first, second = with_a_waiter(Memo(1), lambda: "the first's")
    assert first.result() == second.result() == "the first's"


def test_a_waiter_takes_over_from_a_cancelled_thread():
    first, second = with_a_waiter(Memo(1), cancel)
    assert isinstance(first.exception(), CancelledError)
    assert second.result() == "the waiter's"


def test_a_waiter_can_be_cancelled_alone():
    memo = Memo(1)
    first, second = with_a_waiter(memo, lambda: "the first's", cancel)
    with pytest.raises(CancelledError):
        second.result()
    assert first.result() == memo.get("key", cancel) == "the first's"


def test_the_least_recently_used_result_goes():
    memo = Memo(2)
    for key in "abac":
        memo.get(key, lambda: "old")
    assert [memo.get(key, lambda: "new") for key in "acb"] == ["old", "old", "new"]
