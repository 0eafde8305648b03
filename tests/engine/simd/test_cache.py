"""Compiled kernels on disk, and the imports on which their safety rests."""

import ast
import os
import shutil
from functools import cache

import pytest

from gatescope.simd import cache as kernel_cache
from gatescope.simd import kernel
from gatescope.simd.cache import PACKAGE, source_files
from tests.support.hardship import contents, full_disk


def double(x):
    return 2 * x


def loads_from_disk():
    """A new dispatcher stands for a new process."""
    compiled = kernel(double)
    assert compiled(21) == 42
    return bool(compiled.stats.cache_hits)


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "кэш 缓存"
    monkeypatch.setenv("GATESCOPE_CACHE", str(root))
    return root


def test_a_kernel_is_compiled_once(root):
    assert [loads_from_disk(), loads_from_disk()] == [False, True]


def test_a_full_disk_leaves_no_broken_file(root, capsys):
    with full_disk():
        assert not loads_from_disk()
    assert not any(contents(root).values())
    assert [loads_from_disk(), loads_from_disk()] == [False, True]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:50],
        lambda content: bytes(4096) + content[4096:],
        lambda content: content[:512] + bytes(4096) + content[4608:],
    ],
    ids=["emptied", "cut short", "zeros first", "zeros in the machine code"],
)
def test_a_damaged_file_is_replaced(root, damage):
    loads_from_disk()
    ((path, content),) = contents(root).items()
    path.write_bytes(damage(content))
    assert [loads_from_disk(), loads_from_disk()] == [False, True]


def test_a_change_to_an_imported_constant_replaces_the_file(root, tmp_path, monkeypatch):
    package = shutil.copytree(PACKAGE / "layers", tmp_path / "package" / "layers").parent
    monkeypatch.setattr(kernel_cache, "PACKAGE", package)
    digest = cache(kernel_cache._sources_digest.__wrapped__)
    monkeypatch.setattr(kernel_cache, "_sources_digest", digest)
    assert [loads_from_disk(), loads_from_disk()] == [False, True]

    source = package / "layers" / "activation.py"
    source.write_bytes(source.read_bytes().replace(b"RELU = 3", b"RELU = 30"))
    digest.cache_clear()
    assert [loads_from_disk(), loads_from_disk()] == [False, True]
    assert len(contents(root)) == 1


def test_checked_and_unchecked_code_are_kept_apart(root, monkeypatch):
    for checks, is_cached in (False, False), (True, False), (False, True), (True, True):
        monkeypatch.setattr("gatescope.simd.tracing.CHECKS_BOUNDS", checks)
        assert loads_from_disk() == is_cached


def test_a_folder_that_cannot_be_made_costs_a_compilation(root):
    root.write_text("a file")
    assert [loads_from_disk(), loads_from_disk()] == [False, False]


def test_a_read_only_cache_is_still_read(root, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    loads_from_disk()
    with monkeypatch.context() as patch:
        for writer in ("open", "mkdir", "utime"):
            patch.setattr(os, writer, refuse)
        assert loads_from_disk()


def file_of(module):
    path = PACKAGE.parent.joinpath(*module.split("."))
    return next((p for p in (path.with_suffix(".py"), path / "__init__.py") if p.is_file()), None)


def imports(path):
    """Each as (module, name); the name is empty for a plain `import`."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)


def test_the_checksum_covers_all_that_kernels_import():
    covered = set(source_files())
    assert {*PACKAGE.glob("kernels/**/*.py"), file_of("gatescope.layers.signals")} <= covered
    for path in covered:
        for module, name in imports(path):
            if module.partition(".")[0] == "gatescope":
                assert (file_of(f"{module}.{name}") or file_of(module)) in covered, (path, module)


def test_the_compiler_is_reached_only_through_its_package():
    """Whose import lock keeps a second thread out of a half-imported Numba."""
    assert next(imports(PACKAGE / "simd" / "__init__.py")) == ("numba", "")
    for path in {*PACKAGE.rglob("*.py")} - {*PACKAGE.glob("simd/*.py")}:
        assert not any(module.startswith("gatescope.simd.") for module, _ in imports(path)), path
