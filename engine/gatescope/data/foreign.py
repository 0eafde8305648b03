"""Files that are not read as data: what each is, and how to convert it."""

from pathlib import Path
from typing import NamedTuple

from gatescope.errors import DataError


class _Foreign(NamedTuple):
    name: str
    way: str
    suffixes: str
    signature: bytes | None = None


def _saving(array: str) -> str:
    return f"convert it in Python with numpy.save('x.npy', {array})"


_UNPACK = "unpack it, and open the file or folder inside"
_FOREIGN = (
    _Foreign("a MATLAB file", _saving("scipy.io.loadmat(FILE)[NAME]"), ".mat", b"MATLAB "),
    _Foreign("an HDF5 file", _saving("h5py.File(FILE)[NAME]"), ".hdf5 .nc", b"\x89HDF"),
    _Foreign("a Parquet table", _saving("pandas.read_parquet(FILE)"), ".parquet", b"PAR1\x15"),
    _Foreign("an Arrow table", _saving("pandas.read_feather(FILE)"), ".feather", b"ARROW1\0"),
    _Foreign("a spreadsheet", "save it as CSV", ".xlsx .xls .ods", b"\xd0\xcf\x11\xe0"),
    _Foreign("an SQLite database", "export its table as CSV", ".sqlite", b"SQLite format"),
    _Foreign("a PyTorch file", _saving("torch.load(FILE).numpy()"), ".pt .pth"),
    _Foreign(
        "a pickle, which is never loaded as it could run code",
        "save its array with numpy.save",
        ".pkl .pickle .joblib",
    ),
    _Foreign("JSON", _saving("json.load(open(FILE))"), ".json .jsonl"),
    _Foreign("a TFRecord file", "save its parsed examples with numpy.save", ".tfrecord"),
    _Foreign(
        "audio or video in a format that is not read",
        "convert it with 'ffmpeg -i FILE out.wav'",
        ".m4a .aac .wma .mp4 .mov .webm .amr",
    ),
    _Foreign("a compressed file", _UNPACK, ".gz .tgz", b"\x1f\x8b\x08"),
    _Foreign("an archive", _UNPACK, ".zip .tar .7z .rar .bz2 .xz"),
)
RAW_SUFFIXES = (".bin", ".raw", ".pcm", ".dat")

#: Endings that say "data" to a user, though no reader goes by them.
OTHER_SUFFIXES = frozenset(
    (".log", *RAW_SUFFIXES, *(suffix for each in _FOREIGN for suffix in each.suffixes.split()))
)


def refuse_foreign(path: Path) -> None:
    """Raise `DataError` if the file is of a known kind that has no reader."""
    with path.open("rb") as file:
        head = file.read(16)
    for name, way, suffixes, signature in _FOREIGN:
        if path.suffix.lower() in suffixes.split() or (signature and head.startswith(signature)):
            raise DataError(f"this is {name}; {way}")
