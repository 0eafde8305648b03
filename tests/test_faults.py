"""The known faults in ../shared/faults give the right result."""

import pytest

from tests.support.faults import check_case
from tests.support.shared import shared_paths

CASES = [
    case
    for folder in ("readers", "verdicts", "data")
    for case in shared_paths(f"faults/{folder}/*/")
]


@pytest.mark.parametrize("folder", CASES)
def test_a_known_fault_is_gone(folder, tmp_path):
    check_case(folder, tmp_path)
