"""A scene as a lesson's file holds it: the parts of a workspace, side by side in one table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from gatescope.api.samples import sample, samples
from gatescope.api.sources import Sources
from gatescope.api.workspace_file import is_sample
from gatescope.edits.settings import EditValue, Settings
from gatescope_app.models.pin import LETTERS
from gatescope_app.models.workspace import PinnedRun, Selection, Viewpoint, Workspace, replace
from gatescope_app.views.lessons.lesson import KeyPath, Scene
from gatescope_app.views.lessons.tables import TableError, keys_of, require_known, table_of, typed

_RUN_KEYS = ("sample", "sources", *keys_of(Settings))
_PIN_KEYS = (*_RUN_KEYS, "layer", "letter")
_SCENE_KEYS = (
    *_RUN_KEYS,
    *keys_of(Selection),
    "view",
    *keys_of(Viewpoint),
    "panels",
    "plots",
    "inherit",
)
#: Each of these takes the place of a sample's own input.
_INPUTS = {"data", "text", "signal"}
#: The keys of version 1 that have moved, and where to.
V1_SPELLINGS: dict[str, KeyPath] = {
    "layer": ("sources", "recipe"),
    "input": ("sources", "signal"),
    "pin": ("pins", 0),
    "step": ("cursor",),
    "second_step": ("second_cursor",),
}


class SceneTable:
    """Tables laid over one another. Faults are placed under `at`, whichever table has them."""

    def __init__(self, layers: Sequence[dict[str, Any]], at: KeyPath, folder: Path) -> None:
        self._folder, self._at = folder, at
        self._values: dict[str, Any] = {}
        for table in layers:
            if not typed(table.get("inherit", True), bool, (*at, "inherit")):
                self._values.clear()
            if "sample" in table or _names_model(table.get("sources")):
                self._values.pop("sample", None)
                self._values.pop("sources", None)
            self._values |= table

    def scene(self) -> Scene:
        self._require_keys(_SCENE_KEYS)
        sources, selection = self._sources(), self._part(Selection)
        if sources is None:
            raise TableError(self._at, "the scene names no model; give it a sample or sources")
        viewpoint = replace(self._part(Viewpoint, but="pins"), pins=self._pins())
        view = self._get("view", str, "gates")
        return Scene(
            Workspace(sources, self._settings(), selection, view, viewpoint),
            self._get("panels", tuple[str, ...], ()),
            _frozen(self._get("plots", dict[str, Any], {})),
        )

    def _require_keys(self, known: Sequence[str]) -> None:
        for key in self._values:
            require_known(key, known, "key", (*self._at, key))

    def _get(self, key: str, kind: Any, default: object) -> Any:
        if key not in self._values:
            return default
        return typed(self._values[key], kind, (*self._at, key), self._folder)

    def _part(self, kind: type, but: str = "") -> Any:
        keys = set(keys_of(kind)) - {but}
        table = {key: value for key, value in self._values.items() if key in keys}
        return typed(table, kind, self._at, self._folder)

    def _settings(self) -> Settings:
        for key, value in self._get("edits", dict[str, Any], {}).items():
            at = (*self._at, "edits", key)
            if isinstance(value, dict):
                raise TableError(at, f'an edit\'s name needs quotes, as in "{key}.cifg"')
            typed(value, EditValue, at)
        settings: Settings = self._part(Settings)
        return settings

    def _sources(self) -> Sources | None:
        given, at = self._values.get("sources", {}), (*self._at, "sources")
        sources: Sources = self._get("sources", Sources, Sources())
        for role, path in sources.files().items():
            if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113
                raise TableError((*at, role), f"its {role} is not at {path}")
        if "sample" not in self._values:
            return sources if _names_model(given) else None
        if _names_model(given):
            raise TableError(at, "a scene has a sample or a model of its own, not both")
        key = self._get("sample", str, "")
        require_known(key, [known.key for known in samples()], "sample", (*self._at, "sample"))
        whole = Sources.of_sample(sample(key))
        if given.keys() & _INPUTS:
            whole = replace(whole, data=None, labels=None)
        return replace(whole, **{name: getattr(sources, name) for name in given})

    def _pins(self) -> tuple[PinnedRun, ...]:
        tables, at = self._get("pins", list[dict[str, Any]], []), (*self._at, "pins")
        if len(tables) > len(LETTERS):
            raise TableError(at, f"at most {len(LETTERS)} runs can be pinned")
        return tuple(SceneTable([t], (*at, k), self._folder)._pin() for k, t in enumerate(tables))

    def _pin(self) -> PinnedRun:
        self._require_keys(_PIN_KEYS)
        sources, letter = self._sources(), self._get("letter", Literal[("", *LETTERS)], "")
        model = sources.without_input() if sources else None
        return PinnedRun(self._settings(), model, self._get("layer", int, 0), letter)


def scene_table(scene: Scene, folder: Path) -> dict[str, Any]:
    workspace = scene.workspace
    table = _sources_table(workspace.sources, folder) | {"view": workspace.view}
    for part in (workspace.settings, workspace.selection, replace(scene.viewpoint, pins=())):
        table |= table_of(part, folder)
    pins = [_pin_table(pin, folder) for pin in scene.viewpoint.pins]
    rest = {"pins": pins, "panels": scene.panels, "plots": scene.plots}
    return table | {key: table_of(value, folder) for key, value in rest.items() if value}


def _pin_table(pin: PinnedRun, folder: Path) -> dict[str, Any]:
    table = _sources_table(pin.sources, folder, with_input=False) if pin.sources else {}
    place = {"layer": pin.layer, "letter": pin.letter}
    return {**table, **table_of(pin.settings, folder), **{k: v for k, v in place.items() if v}}


def from_version_1(table: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    """A step's whole scene. It had words of its own for what a workspace holds."""
    scene: dict[str, Any] = {"sample": "lstm"} | shared | table | {"sources": {}}
    if "layer" in scene:
        del scene["sample"]
    if "pin" in scene:
        scene["pins"] = [scene.pop("pin")]
    for old, new in V1_SPELLINGS.items():
        if old in scene:
            (scene["sources"] if len(new) > 1 else scene)[str(new[-1])] = scene.pop(old)
    match scene.get("zoom"):
        case [int(first), int(last)]:
            scene["zoom"] = [first, last + 1]
    return scene


def _sources_table(sources: Sources, folder: Path, with_input: bool = True) -> dict[str, Any]:
    if sources.model and is_sample(sources.model):  # it may be trained again in a later version
        sources = replace(sources, model_hash="")
    for known in samples():
        whole = Sources.of_sample(known)
        if sources == (whole if with_input else whole.without_input()):
            return {"sample": known.key}
    return {"sources": table_of(sources, folder)}


def _names_model(sources: object) -> bool:
    return isinstance(sources, dict) and bool(sources.keys() & {"model", "recipe"})


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
