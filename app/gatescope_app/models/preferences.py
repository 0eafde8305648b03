"""What is remembered between runs: theme, layout, recent files and the last work."""

import os
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs

from gatescope.errors import WriteError
from gatescope.util import json_text
from gatescope.util.files import write_atomically

VERSION = 1
MAX_RECENT = 10


class Recent(msgspec.Struct, frozen=True):
    path: str  # of a model, a workspace or a lesson
    data: str | None = None  # the input that the model last had


class Preferences(msgspec.Struct):
    version: int = VERSION
    theme: Literal["system", "light", "dark"] = "system"
    geometry: bytes = b""
    layout: bytes = b""
    recent: tuple[Recent, ...] = ()
    last_work: str = ""  # the workspace file that the next start offers
    introduces: bool = True  # each model that is opened, with a sentence
    finished_lessons: tuple[str, ...] = ()  # by name

    def remember(self, entry: Recent) -> None:
        others = (other for other in self.recent if other.path != entry.path)
        self.recent = (entry, *others)[:MAX_RECENT]


def config_folder() -> Path:
    return Path(os.environ.get("GATESCOPE_CONFIG") or platformdirs.user_config_dir("gatescope"))


def make_config_folder(*parts: str) -> Path:
    folder = config_folder().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(f"{folder}: cannot be created: {error.strerror}") from error
    return folder


def read_preferences() -> Preferences:
    """The defaults, if the file is missing, damaged or of another version."""
    try:
        content = (config_folder() / "preferences.json").read_bytes()
        preferences = json_text.decode(content, Preferences)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError):
        return Preferences()
    return preferences if preferences.version == VERSION else Preferences()


def write_preferences(preferences: Preferences) -> None:
    write_atomically(make_config_folder() / "preferences.json", json_text.encode(preferences))
