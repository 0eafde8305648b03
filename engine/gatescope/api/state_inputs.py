"""Input files that bring a model's state inputs along."""

from pathlib import Path

from gatescope.data.arrays import read_npz
from gatescope.data.fitting import assign, calls_for
from gatescope.data.readers import reading
from gatescope.errors import GatescopeError
from gatescope.graph.model import Model
from gatescope.loading import load

_PAIRING, _UNPAIRED = "feedback.", "none"


def states_given_by(data: Path, model: Model) -> dict[str, str]:
    """The assumptions that stop feeding back the states which the file gives for every call."""
    paired = [
        a.key for a in model.assumptions if a.key.startswith(_PAIRING) and a.value != _UNPAIRED
    ]
    if not paired or model.file is None or data.suffix.lower() != ".npz":
        return {}
    try:
        with reading(data):
            arrays = read_npz(data)
        unpaired = {key: _UNPAIRED for key in paired if key.removeprefix(_PAIRING) in arrays}
        if not unpaired:
            return {}
        plain = load(model.file, {a.key: a.value for a in model.assumptions} | unpaired)
        calls = calls_for(assign(arrays, plain)[0], plain).values()
    except GatescopeError:
        return {}  # reading the data for real reports the problem
    return unpaired if len({sum(map(len, each.groups)) for each in calls}) == 1 else {}
