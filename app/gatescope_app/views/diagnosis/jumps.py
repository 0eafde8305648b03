"""Moves the views to a place that a worker must first find."""

from collections.abc import Callable
from typing import Any

from gatescope.api.jobs.examine import Examination
from gatescope_app.controllers.controller import Controller
from gatescope_app.controllers.tasks import Task
from gatescope_app.views.diagnosis.service import DiagnosisService

_KEY = "jump"
_TIMELESS_VIEWS = ("model", "ranges", "weights", "sequences", "causes")


def show_worst_sequence(controller: Controller) -> None:
    def jump(results: Examination) -> None:
        show_divergence(controller, int(results.ranked.sequences[results.ranking.order[0]]))
        if not results.ranked.is_whole:
            controller.show_readout(f"The worst of {results.ranked.title}")

    DiagnosisService.of(controller).with_ranking(jump)


def show_divergence(controller: Controller, sequence: int) -> None:
    """At the layer, step and unit where it starts to leave the reference."""
    session, settings = controller.session, controller.settings
    if session is None:
        return

    def find(task: Task) -> dict[str, Any]:
        from gatescope.diagnosis import find_divergence

        start = find_divergence(session.experiment, settings, sequence, task)
        return vars(start) if start else {"sequence": sequence}

    _submit(controller, find, "Finding where it diverges")


def show_worst_step(controller: Controller, sequence: int) -> None:
    """In the selected layer's output."""
    session, settings, layer = controller.session, controller.settings, controller.selection.layer
    if session is None:
        return

    def find(task: Task) -> dict[str, Any]:
        from gatescope.diagnosis.sequences import worst_step

        step, unit = worst_step(session.experiment, settings, sequence, layer, task)
        return {"sequence": sequence, "signal": "output", "step": step, "unit": unit}

    _submit(controller, find, "Finding the worst step")


def _submit(controller: Controller, find: Callable[[Task], dict[str, Any]], title: str) -> None:
    def go(selection: dict[str, Any]) -> None:
        controller.select(**selection)
        if controller.workspace.view in _TIMELESS_VIEWS:
            controller.show_view("gates")

    controller.jobs.submit(_KEY, find, go, title=title)
