"""The stream over a run: chunks of calls, and within each the blocks of every layer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gatescope.host.execution import Run
from gatescope.run.experiment import Experiment
from gatescope.run.variant import Variant
from gatescope.runtimes.blocks import Block, Walk, block_steps
from gatescope.runtimes.layer_runner import LayerRunner
from gatescope.util.progress import Progress, portion, silent


@dataclass(frozen=True)
class CallSpan:
    """Consecutive calls as one layer sees them, and their place among all its rows and steps."""

    count: int
    rows: int  # in each call
    steps: int  # likewise
    carried: bool  # each continues the one before, on the same rows
    joined: bool = False  # its blocks have the calls along time; else they are rows
    first_row: int = 0
    first_step: int = 0

    @property
    def lines(self) -> int:
        """The steps of all its rows."""
        return self.count * self.rows * self.steps


@dataclass(frozen=True)
class Replay:
    """Any arithmetic on the input that a variant gives a layer. It carries a state of its own."""

    source: Variant
    runner: LayerRunner


@dataclass(frozen=True, eq=False)
class Chunk:
    """Calls that went through the graph together, under each of the stream's variants."""

    runs: Mapping[Variant, Run]
    spans: Mapping[int, CallSpan]  # by layer, for those that the calls reached
    progress: Progress  # for work on this chunk
    _walks: dict[int, list[Walk]]  # by layer; the stream's, so that they outlast the chunk

    @property
    def run(self) -> Run:
        """The first variant's. All have the same episodes and calls."""
        return next(iter(self.runs.values()))

    def blocks(self, layer: int, *sides: Variant | Replay) -> Iterator[tuple[Block, ...]]:
        """A layer's blocks in time order, one for each side, over the same rows and steps.

        To follow carried calls, draw all of them from every chunk, with the same sides.
        """
        span = self.spans[layer]
        runners = [s.runner if isinstance(s, Replay) else s.runners[layer] for s in sides]
        continues = span.joined and span.first_step > 0
        if not continues:
            self._walks[layer] = list(map(Walk, runners))
        feeds, held = [], []
        for side in sides:
            run = self.runs[side.source if isinstance(side, Replay) else side]
            feed = run.feeds[layer]
            if isinstance(side, Replay):
                feed = replace(feed, state=None) if continues else feed
            elif layer in run.traces and span.joined == span.carried:
                held.append(run.traces[layer])
            feeds.append(feed)
        walks = self._walks[layer]
        if len(held) == len(sides):
            return iter([tuple(map(Walk.take, walks, feeds, held))])
        steps, pairs = block_steps(runners, feeds[0]), zip(walks, feeds, strict=True)
        return zip(*(walk.blocks(feed, self.progress, steps) for walk, feed in pairs), strict=True)


def stream(
    experiment: Experiment,
    *variants: Variant,
    episodes: Sequence[int] | None = None,
    traced: bool = False,
    until: int | None = None,
    progress: Progress = silent,
    results_only: bool = False,
) -> Iterator[Chunk]:
    """Run variants side by side in bounded memory. The options are `Experiment.chunks`'.

    `traced` saves running a layer again for a variant's own blocks.
    """
    variants = tuple(dict.fromkeys(variants))
    passes = (
        experiment.chunks(each, episodes, traced, until, progress, results_only)
        for each in variants
    )
    done = 0.0
    walks: dict[int, list[Walk]] = {}
    spans: dict[int, CallSpan] = {}
    for runs in zip(*passes, strict=True):
        run, runners = runs[0], variants[0].runners
        spans = {k: _span(run, runners[k], k, spans.get(k)) for k in run.feeds}
        within = portion(progress, done, run.done)
        yield Chunk(dict(zip(variants, runs, strict=True)), spans, within, walks)
        done = run.done


def _span(run: Run, runner: LayerRunner, layer: int, before: CallSpan | None) -> CallSpan:
    feed, count = run.feeds[layer], run.calls
    carried, joined = layer in run.along_time, run.joins_in_time(layer, runner)
    rows, steps = (feed.batch, feed.steps // count) if joined else (feed.batch // count, feed.steps)
    span = CallSpan(count, rows, steps, carried, joined)
    if before is None:
        return span
    if carried and run.first_call:
        first_step = before.first_step + before.count * before.steps
        return replace(span, first_row=before.first_row, first_step=first_step)
    rows_before = before.rows if before.carried else before.rows * before.count
    return replace(span, first_row=before.first_row + rows_before)
