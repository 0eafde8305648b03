import pytest

from gatescope.util.progress import TimeLeft


@pytest.mark.parametrize(
    ("share", "seconds", "words"),
    [
        (0.5, 1, ""),
        (0.2, 4, "about 35 s left"),
        (0.2, 24, "about 3 min left"),
        (0.11, 100, "about 2 h left"),
        (0.1, 60, ""),
        (1.0, 60, ""),
    ],
)
def test_the_time_left_follows_the_pace_since_the_work_began(share, seconds, words):
    estimate = TimeLeft()
    assert estimate.after(0.0, 0.0) == estimate.after(0.1, 500.0) == ""
    assert estimate.after(share, 500.0 + seconds) == words
