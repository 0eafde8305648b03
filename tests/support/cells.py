"""Every shape of cell that the diagram draws."""

from dataclasses import replace
from itertools import product

from gatescope.layers.build import build_layer
from gatescope_app.views.cell.wiring import CellDesign

OPTIONS = ("cifg", "peephole", "projection", "layer_norm")


def lstm(**options):
    projection = 3 if options.pop("projection", False) else None
    return build_layer("lstm", 2, 4, projection=projection, **options).cells[0]


def tie_forget_gate(cell):
    gates = {name: gate for name, gate in cell.gates.items() if name != "forget_gate"}
    return replace(cell, gates=gates)


def all_designs():
    """By name: the 16 combinations, also with clips and with a tied forget gate, and the rest."""
    cells = {}
    for switches in product((False, True), repeat=len(OPTIONS)):
        options = dict(zip(OPTIONS, switches, strict=True))
        name = "-".join(["lstm", *(option for option, is_on in options.items() if is_on)])
        cells[name] = cell = lstm(**options)
        cells[f"{name}-clips"] = replace(cell, cell_clip=2.5, projection_clip=1.5, sum_clip=3.0)
        if not cell.cifg:
            cells[f"{name}-tied"] = tie_forget_gate(cell)
    cells["gru-after"] = build_layer("gru").cells[0]
    cells["gru-before"] = build_layer("gru", reset_after=False).cells[0]
    cells["rnn"] = build_layer("rnn").cells[0]
    cells["backward"] = build_layer(bidirectional=True).cells[1]
    return {name: CellDesign.of(cell) for name, cell in cells.items()}


def docked(window, name):
    """The view in a dock, brought to the front."""
    window.docks[name].raise_()
    window.controller.wait_until_idle()
    return window.docks[name].widget().view


def node(canvas, key):
    """The card of a value, or failing that its first node."""
    nodes = [node for node in canvas.page.schematic.nodes if node.key == key]
    return next((node for node in nodes if node.shape == "value"), nodes[0])


def place_of(canvas, key):
    return canvas.page.transform.map(node(canvas, key).rect.center()).toPoint()
