import json
import shutil

import pytest

from gatescope.api.samples import default_sample
from gatescope.api.sources import Setup, Sources, file_hash
from gatescope.api.workspace_file import (
    StaleFileError,
    WorkspaceError,
    read_workspace,
    verify_files,
    write_workspace,
)
from gatescope.edits.settings import Settings


@pytest.fixture
def saved(tmp_path):
    model = tmp_path / "проект 1" / "models" / "m.tflite"
    model.parent.mkdir(parents=True)
    model.write_bytes(b"weights")
    path = model.parents[1] / "w.gatescope"
    edits = {"layer0.cifg": True, "layer0.cell_clip": 10.0, "layer0.projection_rank": 1}
    write_workspace(Setup(Sources(model, file_hash(model)), Settings(edits=edits)), path)
    return path


def test_a_workspace_moves_with_its_folder(saved, tmp_path):
    moved = shutil.move(saved.parent, tmp_path / "elsewhere") / saved.name
    workspace = verify_files(read_workspace(moved, Setup), moved)
    assert workspace.sources.model == moved.parent / "models" / "m.tflite"
    assert list(map(type, workspace.settings.edits.values())) == [bool, float, int]


def test_a_sample_is_not_named_by_where_it_is_installed(tmp_path):
    workspace, path = Setup(Sources.of_sample(default_sample())), tmp_path / "w.gatescope"
    write_workspace(workspace, path)
    assert "sample_models" not in path.read_text()
    assert read_workspace(path, Setup) == workspace


def test_a_changed_and_a_missing_model_are_told_apart(saved):
    workspace = read_workspace(saved, Setup)
    workspace.sources.model.write_bytes(b"retrained")
    with pytest.raises(StaleFileError, match="has changed"):
        verify_files(workspace, saved)
    workspace.sources.model.unlink()
    with pytest.raises(StaleFileError, match="no longer at"):
        verify_files(workspace, saved)


def test_a_newer_version_is_refused_before_its_content_is_judged(saved):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"version": 99, "workspace": 7}))
    with pytest.raises(WorkspaceError, match="newer Gatescope"):
        read_workspace(saved, Setup)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: b"",
        lambda text: text[:80],
        lambda text: b"\xff" + text,
        lambda text: text.replace(b'"shipped"', b'"int3"'),
        lambda text: text.replace(b'"./models/m.tflite"', b"5"),
    ],
)
def test_a_damaged_file_is_named(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(WorkspaceError, match=r"w\.gatescope"):
        read_workspace(saved, Setup)
