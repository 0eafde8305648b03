import pytest

from gatescope.util.text import counted, percent


@pytest.mark.parametrize(
    ("share", "plain", "in_tenths"),
    [
        (0, "0%", "0.0%"),
        (0.0005, "under 0.1%", "under 0.1%"),
        (0.0123, "1.2%", "1.2%"),
        (0.4249, "42%", "42.5%"),
        (0.9992, "99.9%", "over 99.9%"),
        (0.9999, "over 99.9%", "over 99.9%"),
        (1, "100%", "100.0%"),
    ],
)
def test_percent(share, plain, in_tenths):
    assert (percent(share), percent(share, tenths=True)) == (plain, in_tenths)


def test_counted():
    assert [counted(n, "step") for n in (0, 1, 1200)] == ["0 steps", "1 step", "1,200 steps"]
