"""The input as readable text, with each token as strongly coloured as it moves the value."""

import numpy as np

from gatescope.layers import Array
from gatescope.recording import Pooled
from gatescope_app.views.memory.lanes import live_influence, log_scale
from gatescope_app.views.memory.source import MemorySource
from gatescope_app.views.units.text import PAGE_TOKENS, ColouredText, TextPage
from gatescope_app.widgets.basic import Row
from gatescope_app.widgets.numbers import round_up
from gatescope_app.widgets.plot_stack import ColorScale
from gatescope_app.widgets.theme import GAP

_LINES = 4


class InfluenceText(ColouredText):
    def __init__(self, source: MemorySource) -> None:
        super().__init__(source.state.controller)
        self._source = source
        self.watch(source.gradients.changed, self.refresh)
        self.watch(source.state.options_changed, self.refresh)

    def restyle(self) -> None:
        super().restyle()
        self.setFixedHeight(self._top + _LINES * self._pitch + GAP)

    def refresh(self) -> None:
        state, influence = self._source.state, live_influence(self._source)
        start = self.controller.cursor // PAGE_TOKENS * PAGE_TOKENS
        tokens = state.preview.step_names.tokens[start : start + PAGE_TOKENS]
        if not tokens:
            self._shown = None
            return
        steps, sizes = start + np.arange(len(tokens)), np.zeros(len(tokens))
        if influence is not None:
            followed = (influence.start <= steps) & (steps < influence.stop)
            sizes[followed] = influence.input_size[steps[followed] - influence.start]
        earlier, self._shown = self._shown, TextPage(start, tokens, sizes[:, None])
        if earlier is None or (earlier.start, earlier.tokens) != (start, tokens):
            self._lay_out()
        is_log = state.options.memory_scale == "log"
        self._scale = log_scale(sizes, "positive", 3) if is_log else _linear_scale(sizes)
        self._grounds = self._scale.paint(Pooled(sizes[:, None], 0, 1, 1), self._look)[0]
        self.update()

    def plotted_rows(self) -> list[Row]:
        return [("step", "token", "gradient_size"), *super().plotted_rows()[1:]]

    @property
    def _column(self) -> int:
        return 0

    def _title(self) -> str:
        return "Coloured by the gradient's size at each token. Click one to see what it remembers."


def _linear_scale(sizes: Array) -> ColorScale:
    """The token at the cursor nearly always counts most, so the next one sets the scale."""
    *_, second, peak = np.sort([0, *np.nan_to_num(sizes, posinf=0)])
    limit = round_up(float(second or peak))
    return ColorScale("positive", 0, limit, bool(peak > limit))
