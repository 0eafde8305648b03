"""Assembles an .npz file from tiles that together need not fit in memory."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from gatescope.layers import Array
from gatescope.util.progress import Progress

_BAND_BYTES = 1 << 26  # rows of an array that are larger together are written one by one


@dataclass(frozen=True)
class _Tile:
    origin: tuple[int, ...]
    shape: tuple[int, ...]
    offset: int  # in the scratch file

    @property
    def bottom(self) -> int:
        return self.origin[0] + self.shape[0]


def _bands(tiles: list[_Tile]) -> Iterator[list[_Tile]]:
    """From the first row on, the groups of tiles that share rows."""
    band: list[_Tile] = []
    bottom = 0
    for tile in sorted(tiles, key=lambda tile: tile.origin[0]):
        if band and tile.origin[0] >= bottom:
            yield band
            band = []
        band.append(tile)
        bottom = max(bottom, tile.bottom)
    yield band


class Spool:
    """Collects tiles of named arrays in a scratch file. Places that no tile fills are zero."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._tiles: dict[str, list[_Tile]] = {}
        self._dtypes: dict[str, np.dtype[Any]] = {}
        self._constants: dict[str, Array] = {}

    def add(self, name: str, tile: Array, *origin: int) -> None:
        """Place a tile. Those that share rows must arrive in the order of axis 1."""
        start = (*origin, *[0] * (tile.ndim - len(origin)))
        self._tiles.setdefault(name, []).append(_Tile(start, tile.shape, self._scratch.tell()))
        dtype = self._dtypes.setdefault(name, tile.dtype)
        self._scratch.write(np.ascontiguousarray(tile, dtype).data)

    def set(self, name: str, value: object) -> None:
        """A small array that is written whole."""
        self._constants[name] = np.asarray(value)

    def write(self, archive: zipfile.ZipFile, progress: Progress) -> dict[str, tuple[int, ...]]:
        """Write every array, and return their shapes."""
        shapes = {}
        for count, (name, tiles) in enumerate(self._tiles.items()):
            ends = [np.add(tile.origin, tile.shape) for tile in tiles]
            shapes[name] = shape = tuple(np.max(ends, axis=0).tolist())
            dtype = self._dtypes[name]
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for band in _bands(tiles):
                    progress(count / len(self._tiles), f"Writing {name}")
                    self._write_band(member, band, shape, dtype)
        for name, value in self._constants.items():
            shapes[name] = value.shape
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, value)
        return shapes

    def _write_band(
        self, member: IO[bytes], band: list[_Tile], shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        top = band[0].origin[0]
        rows = max(tile.bottom for tile in band) - top
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        follow_in_time = all((p.shape[0], *p.shape[2:]) == (rows, *shape[2:]) for p in band)
        if rows * row_bytes > _BAND_BYTES and follow_in_time:
            for row in range(rows):
                written = sum(member.write(self._row(tile, row, dtype)) for tile in band)
                member.write(bytes(row_bytes - written))
            return
        whole = np.zeros((rows, *shape[1:]), dtype)
        for tile in band:
            spans = zip((tile.origin[0] - top, *tile.origin[1:]), tile.shape, strict=True)
            place = tuple(slice(start, start + size) for start, size in spans)
            self._scratch.seek(tile.offset)
            content = self._scratch.read(math.prod(tile.shape) * dtype.itemsize)
            whole[place] = np.frombuffer(content, dtype).reshape(tile.shape)
        member.write(whole.tobytes())

    def _row(self, tile: _Tile, row: int, dtype: np.dtype[Any]) -> bytes:
        size = math.prod(tile.shape[1:]) * dtype.itemsize
        self._scratch.seek(tile.offset + row * size)
        return self._scratch.read(size)
