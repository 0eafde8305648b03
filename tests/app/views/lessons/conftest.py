import pytest

from tests.support.window import diagnose_only_when_asked


@pytest.fixture
def window(window):
    diagnose_only_when_asked(window)  # the lessons open whole samples
    return window
