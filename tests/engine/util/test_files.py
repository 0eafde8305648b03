import os
import stat

import pytest

from gatescope.errors import WriteError
from gatescope.util.files import atomic_path, write_atomically
from tests.support.hardship import posix_only

pytestmark = posix_only


@pytest.mark.parametrize("exists", [True, False])
def test_a_symbolic_link_stays_and_its_target_is_written(tmp_path, exists):
    (tmp_path / "elsewhere").mkdir()
    link, target = tmp_path / "link.bin", tmp_path / "elsewhere" / "target.bin"
    if exists:
        target.write_bytes(b"old")
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_bytes()) == (True, b"new")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444], ids=oct)
def test_a_file_keeps_its_mode_and_is_never_more_widely_readable(tmp_path, mode):
    path = tmp_path / "private.bin"
    path.touch()
    path.chmod(mode)
    with atomic_path(path) as temporary:
        temporary.write_bytes(b"new")
        assert not temporary.stat().st_mode & 0o077 & ~mode
    assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (mode, b"new")


def test_a_new_file_gets_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    write_atomically(tmp_path / "new", b"")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize("name", ["pipe", "link"])
def test_a_pipe_is_refused_and_left_alone(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with pytest.raises(WriteError, match="pipe or a device"):
        write_atomically(tmp_path / name, b"new")
    assert (tmp_path / name).is_fifo()
    assert len(list(tmp_path.iterdir())) == 2
