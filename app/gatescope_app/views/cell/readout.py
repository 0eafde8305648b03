"""How the diagram and the inspector write a value."""

from gatescope.layers import Saturation
from gatescope.run.saturation import describe
from gatescope_app.views.cell.geometry import Symbol
from gatescope_app.views.cell.layouts import COMPLEMENT
from gatescope_app.views.cell.snapshot import EdgeValue, Snapshot
from gatescope_app.widgets.numbers import number

ABSENT = "–"
TABLE_HEADER = ("integer", "value", "float", "error", "format", "saturation")
#: The gravest first.
_EVENT_WORDS = {Saturation.WRAP: "wrap", Saturation.CLAMP: "clamp", Saturation.CLIP: "clip"}


def figure(value: float | None, decimals: int = 3) -> str:
    """Of nearly constant width, so that it holds still during play. Only zero reads as zero."""
    if value is None:
        return ABSENT
    size = abs(value)
    if size and not 10.0**-decimals <= size < 1e4:
        return number(float(f"{value:.0e}") if size < 1 else value, 2)
    whole_digits = len(str(int(size)))
    return f"{value + 0.0:.{max(decimals + 1 - whole_digits, 0)}f}".replace("-", "−")


def integer(code: int | None) -> str:
    return ABSENT if code is None else str(code).replace("-", "−")


def error(value: EdgeValue) -> float | None:
    if value.subject is None or value.reference is None:
        return None
    return value.subject - value.reference


def event_word(value: EdgeValue) -> str:
    if not value.events:
        return ""
    return next(word for kind, word in _EVENT_WORDS.items() if value.flags & kind)


def short_format(value: EdgeValue) -> str:
    """Without the scale and zero point."""
    return value.format.partition(",")[0]


def value_of(snapshot: Snapshot, key: str) -> EdgeValue:
    if key == COMPLEMENT and (update := snapshot.values.get("update_gate")):
        numbers = update.subject, update.reference
        subject, reference = (None if z is None else 1 - z for z in numbers)
        return EdgeValue(subject, reference)
    return snapshot.values.get(key) or EdgeValue()


def in_words(value: EdgeValue) -> str:
    """Every known fact, as in "0.5 (code 16384, Q0.15), float 0.4999, error 0.0001"."""
    code = "" if value.code is None else f"code {integer(value.code)}, "
    parts = [value.format]
    if value.subject is not None:
        parts = [number(value.subject, 6) + (f" ({code}{value.format})" if code else "")]
    if value.reference is not None:
        parts.append(f"float {number(value.reference, 6)}")
    if (difference := error(value)) is not None:
        parts.append(f"error {number(difference)}")
    return ", ".join(filter(None, (*parts, describe(value.flags))))


def node_in_words(snapshot: Snapshot, node: Symbol) -> str:
    value = value_of(snapshot, node.key)
    facts = in_words(EdgeValue(value.subject) if snapshot.hides_quantization else value)
    if edits := snapshot.edits_of(node.key):
        facts += f"; edited: {edits}"
    return f"{node.name}: {facts}" if facts else node.name


def table_row(value: EdgeValue) -> tuple[object, ...]:
    """The cells under `TABLE_HEADER`, with every digit."""
    numbers = value.code, value.subject, value.reference, error(value)
    return *("" if n is None else n for n in numbers), value.format, describe(value.flags)
