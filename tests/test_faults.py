"""The known faults in ../shared/faults give the right result."""

import pytest

from tests.support.faults import check_case
from tests.support.shared import shared_paths

FOLDERS = [
    "readers",
]
DATA_CASES = [
    "c_array",
    "pytorch_head",
    "counts_taken_for_clocks",
    "integer_counts",
    "pandas_one_column",
    "rows_end_in_semicolon",
    "rows_taken_for_totals",
    "serial_monitor",
    "speech_at_44_khz",
]
CASES = [case for folder in FOLDERS for case in shared_paths(f"faults/{folder}/*/")]
CASES += [case for name in DATA_CASES for case in shared_paths(f"faults/data/{name}/")]


@pytest.mark.parametrize("folder", CASES)
def test_a_known_fault_is_gone(folder, tmp_path):
    check_case(folder, tmp_path)
