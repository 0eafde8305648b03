"""The list of spans that are like the selected one."""

from collections.abc import Iterator, Sequence

import numpy as np

from gatescope.units.spans import LikeSpan
from gatescope.util.text import counted, visible
from gatescope_app.controllers.controller import Controller
from gatescope_app.shell.view import View
from gatescope_app.views.signals.wording import unit_name
from gatescope_app.views.units.results import SpanResults, UnitResults
from gatescope_app.views.units.text import is_by_character
from gatescope_app.widgets import theme
from gatescope_app.widgets.basic import ElidedLabel, Row, column, label, tooltip
from gatescope_app.widgets.columns import Column
from gatescope_app.widgets.table import Table
from gatescope_app.widgets.theme import GAP

_HINT = (
    "Drag across the {} to select a span, or press S and move the cursor.\n\n"
    "The table then ranks the {}s that are high or low just there, and other spans that they "
    "mark are listed here."
)
_LIKENESS_TIP = (
    "How near the marking units' means are to those in the selected span, times the root of the "
    "shorter length over the longer"
)
_USE_TIP = "Click a span to go there. Double-click it, or press Enter, to search from it."


class MatchList(View):
    def __init__(self, controller: Controller, results: UnitResults) -> None:
        super().__init__(controller)
        self.setAccessibleName("Spans")
        self._results = results
        self._matches: Sequence[LikeSpan] = ()
        self.heading, self.note = ElidedLabel(role="heading"), label(role="muted", wrap=True)
        self.table = Table("Spans like the selected one")
        self.table.setToolTip(tooltip(_USE_TIP))
        self.table.chosen.connect(self._visit)
        self.table.opened.connect(lambda _: results.end_visit())
        box = column(self.heading, self.note, self.table, None, spacing=GAP)
        box.setStretch(2, 1000)
        self.setLayout(box)
        for signal in (results.changed, controller.cursor_changed, controller.selection_changed):
            self.watch(signal, self.refresh)

    def refresh(self) -> None:
        spans, selected = self._results.spans, self._results.selected
        found = spans.value if selected else None
        matches = found.search.matches if found and found.search and found.search.found else ()
        span = found.marks.span if found else selected
        steps = f"STEPS {span.first:,} TO {span.last:,}" if span else "THE SELECTED ONE"
        self.heading.setText(f"SPANS LIKE {steps}")
        self.note.setText(self._describe(found))
        self.table.setVisible(bool(matches))
        self.table.setEnabled(spans.is_complete)
        self._matches = matches
        self.table.present(list(self._columns()))
        self.table.select(next((k for k, m in enumerate(matches) if m.span == selected), None))

    def plotted_rows(self) -> list[Row]:
        rows: list[Row] = [("sequence", "row", "first_step", "last_step", "likeness", "text")]
        for match in self._matches:
            span, text = match.span, self._text_of(match)
            rows.append((span.sequence, span.row, span.first, span.last, match.likeness, text))
        return rows

    def _describe(self, found: SpanResults | None) -> str:
        preview, spans = self.controller.preview, self._results.spans
        noun = unit_name(self.controller.selection.signal)
        if self._results.selected is None:
            return _HINT.format("text" if preview and preview.step_names.tokens else "plot", noun)
        if spans.is_stopped:
            return spans.failure or "The search was stopped."
        if found is None or found.search is None:
            return "Searching…"
        search, leaders = found.search, found.marks.leaders.tolist()
        if np.isnan(found.marks.around).all():
            return "Select a shorter span: it is set against the steps around it."
        if not leaders:
            return f"No {noun} sets this span apart from the steps around it."
        by = f"By {noun}{'s' * (len(leaders) > 1)} {', '.join(map(str, leaders))}"
        if not search.found:
            return f"{by}, there is no other in {search.sample}."
        listed = len(search.matches) - 1
        best = f" The best {listed} are listed." * (listed < search.found)
        return f"{by}: {counted(search.found, 'other')} in {search.sample}.{best}"

    def _columns(self) -> Iterator[Column]:
        matches, preview, color = self._matches, self.controller.preview, theme.current().muted
        spans = [match.span for match in matches]
        has_rows = preview is not None and preview.rows > 1

        def place(k: int) -> str:
            row = f", row {spans[k].row}" * has_rows
            return f"{spans[k].sequence:,}{row}"

        yield Column(
            "Seq.",
            np.array([span.sequence for span in spans]),
            tip="The sequence. The first span is the selected one itself.",
            row_text=place,
        )
        has_text = any(match.tokens for match in matches)
        if has_text:
            texts = np.array([self._text_of(match) for match in matches])
            yield Column("Text", texts, is_words=True, stretches=True)
        else:
            firsts = np.array([span.first for span in spans])
            yield Column(
                "Steps",
                firsts,
                stretches=True,
                row_text=lambda k: f"{spans[k].first:,} to {spans[k].last:,}",
            )
        yield Column(
            "Likeness",
            np.array([match.likeness for match in matches]),
            tip=_LIKENESS_TIP,
            is_optional=not has_text,
            color=lambda k: "" if k else color,
            row_text=lambda k: f"{matches[k].likeness:.2f}" if k else "itself",
        )

    def _text_of(self, match: LikeSpan) -> str:
        preview = self.controller.preview
        joint = "" if preview and is_by_character(preview.step_names.tokens) else " "
        text = joint.join(token if token == " " else visible(token) for token in match.tokens)
        return text + "…" * (0 < len(match.tokens) < match.span.steps)

    def _visit(self, row: int) -> None:
        self._results.visit(self._matches[row].span)
