"""What the Model view says of each node. No Qt here."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gatescope.diagnosis import LayerError
from gatescope.diagnosis.headings import cost_of, heading_of
from gatescope.findings import Finding, Severity
from gatescope.graph.outline import Outline, OutlineNode
from gatescope.graph.structure import Graph
from gatescope.layers import Layer
from gatescope.run.verdict import RUINED_DB
from gatescope.util.text import counted
from gatescope_app.widgets.numbers import db_text

#: They move or recode values, and so say least about what a part of the graph does.
_PLUMBING = re.compile(
    "cast|concat|(de)?quantize|expand|identity|(un)?pack|pad|reshape|slice|split|squeeze|transpose",
    re.IGNORECASE,
)
#: The parts of a name that a converter makes up, as opposed to those that the author chose.
_GENERATED = re.compile(
    r"tfl\..*|node_.*|.*PartitionedCall.*|.*_cell(_\d+)?|(LSTM|GRU|RNN|Loop|Scan|If)(_.*)?"
    r"|(?i:while|mul|add|tanh|relu|identity|sequential|functional|model)_?\d*"
)
_NAMED_OPERATORS = 3
_ERROR_TERMS = (
    "Each figure is the SQNR at the layer's output: higher is better.\n"
    "Own: the layer's arithmetic alone, on the reference's input.\n"
    "Inherited: what the error in its input does, in float arithmetic."
)


@dataclass(frozen=True)
class LayerCard:
    """A layer as it runs, and what is known of its error so far."""

    layer: Layer
    error: LayerError | None
    finding: Finding | None  # its worst

    @property
    def name(self) -> str:
        """What its author called it, if the file still tells. The tooltip has the name in full."""
        for joined in self.layer.name.split(";"):
            parts = [part for part in joined.split("/") if part and not _GENERATED.fullmatch(part)]
            if parts and parts != [self.layer.id]:
                return "/".join(parts)
        return ""

    @property
    def shape(self) -> str:
        return f"{self.layer.full_title}, {self.layer.precision}"

    @property
    def total(self) -> str:
        return db_text(self.error.total_db) if self.error else ""

    @property
    def parts(self) -> str:
        if self.error is None:
            return ""
        own, inherited = self.error.own_db, self.error.inherited_db
        return f"own {db_text(own)}, inherited {db_text(inherited)}".replace("exact", "none")

    @property
    def problem(self) -> str:
        found = self.finding
        if found is None:
            return ""
        heading = "Note: " * (found.severity == "info") + heading_of(found)
        return " · ".join(filter(None, (heading, cost_of(found))))

    @property
    def is_ruined(self) -> bool:
        return self.error is not None and self.error.total_db < RUINED_DB

    @property
    def severity(self) -> Severity:
        return "error" if self.is_ruined else self.finding.severity if self.finding else "info"

    @property
    def tip(self) -> str:
        lines = [f"{self.layer.id}: {self.shape}", self.layer.name]
        if self.error:
            lines += [f"\n{self.total}: {self.parts}", _ERROR_TERMS]
        if self.finding:
            lines += [f"\n{self.problem}", self.finding.message]
        return "\n".join(filter(None, (*lines, "\nClick to open this layer.")))


def worst_layer(cards: Sequence[LayerCard]) -> LayerCard | None:
    """Of several, the one that adds most error itself. Those after it only pass that on."""
    own = {k: card.error.own_db for k, card in enumerate(cards) if card.error}
    if len(own) < 2 or min(own.values()) == float("inf"):
        return None
    return cards[min(own, key=own.__getitem__)]


def node_captions(outline: Outline, graph: Graph) -> dict[OutlineNode, tuple[str, str]]:
    """The text and tooltip of each node that is no layer."""
    captions = {node: _folded(kinds) for node, kinds in outline.operators.items()}
    for ports in (outline.ranks[0], outline.ranks[-1]):
        for position, node in enumerate(ports):
            operand = graph.operands[node.number]
            name = node.kind.capitalize() + (f" {position}" if len(ports) > 1 else "")
            sizes = " × ".join("any" if size is None else str(size) for size in operand.sizes)
            tip = f"'{operand.name}' in the file, {operand.type.lower()}".removesuffix(", ")
            captions[node] = f"{name}  {sizes}".strip(), tip
    return captions


def _folded(kinds: Counter[str]) -> tuple[str, str]:
    telling = sorted(kinds, key=lambda kind: (bool(_PLUMBING.search(kind)), -kinds[kind]))
    names = ", ".join(telling[:_NAMED_OPERATORS]) + ", …" * (len(kinds) > _NAMED_OPERATORS)
    tip = "\n".join(f"{kinds[kind]} × {kind}" for kind in telling)
    return f"{counted(kinds.total(), 'operator')}: {names}", tip
