"""Runs a program: its segments in their native runtime, its layers in this engine."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gatescope.graph.program import (
    KeptState,
    Memory,
    Port,
    Program,
    Segment,
    Split,
    Values,
    calls_in,
)
from gatescope.graph.site import LayerResult, Site
from gatescope.host.layer_results import (
    LayerRun,
    calls_to_time,
    join_layer_runs,
    output_only,
    result_by_call,
    result_of,
)
from gatescope.host.loaded import call_loaded, key_of
from gatescope.layers import Array, Tensor
from gatescope.layers.output_map import adapted_feed, original_output, original_states
from gatescope.layers.tensor import concatenate
from gatescope.layers.trace import Feed, Trace, join_feeds, join_traces
from gatescope.runtimes.layer_runner import LayerRunner, States
from gatescope.util.progress import Progress, silent

#: A layer's run of more unit-steps than this is done in blocks, and only its output is kept.
MAX_TRACED_VALUES = 1 << 23
#: Where nobody wants the trace, blocks start this many times sooner.
_UNTRACED_SAVING = 8
#: A loop over calls moves to the child if it would make so many trips. Loading kernels there costs.
FEWEST_TRIPS_TO_SAVE = 256


@dataclass(frozen=True, eq=False)
class Run:
    """What a model computed for some consecutive calls. Layers are keyed by index."""

    #: Running a layer on its feed reproduces its trace. One exception: carried calls of a backward
    #: layer are no single sequence, so its feed has them as rows, each with its entering state.
    feeds: Mapping[int, Feed]
    traces: Mapping[int, Trace]  # if asked for, and not too long to hold
    outputs: tuple[Tensor, ...]  # each [calls, ...]
    along_time: frozenset[int]  # the layers whose calls are joined along time, not batch
    episodes: tuple[int, ...] = ()
    calls: int = 0
    first_call: int = 0  # with carried state: how many calls of the episode came before
    steps: range | None = None  # for a piece of one call; `first_call` then counts the pieces
    done: float = 1.0  # the share of its pass that is done with it
    #: Where `until` stopped at the graph's last step: the outputs for any result of that layer.
    finish: Callable[[LayerResult], tuple[Tensor, ...]] | None = None

    def joins_in_time(self, layer: int, runner: LayerRunner) -> bool:
        """Whether a layer's feed has the calls one after another in time, and not as rows."""
        return layer in self.along_time and _is_one_sequence(runner)


def _is_one_sequence(runner: LayerRunner) -> bool:
    """Whether carried calls of this layer equal one run over their joined input."""
    return not any(cell.reverse for cell in runner.layer.cells)


def _is_held_whole(runner: LayerRunner, feed: Feed, traced: bool) -> bool:
    """Whether a feed is run at once, and not block by block."""
    values = feed.batch * feed.steps * max(runner.layer.units, runner.layer.outputs)
    limit = MAX_TRACED_VALUES if traced else MAX_TRACED_VALUES // _UNTRACED_SAVING
    return values <= limit or not runner.resumable


def join_runs(runs: Sequence[Run], runners: Sequence[LayerRunner], carried: bool) -> Run:
    """Join consecutive runs of equal shapes; `carried` if each continues the one before."""
    first = runs[0]
    timed = first.along_time if carried else frozenset()
    feeds = {
        k: join_feeds(
            [run.feeds[k] for run in runs], int(carried and first.joins_in_time(k, runners[k]))
        )
        for k in first.feeds
    }
    traces = {
        k: join_traces([run.traces[k] for run in runs], int(k in timed))
        for k in first.traces
        if all(k in run.traces for run in runs)
    }
    by_output = zip(*(run.outputs for run in runs), strict=True)
    outputs = tuple(concatenate(list(parts), 0) for parts in by_output)
    episodes = tuple(dict.fromkeys(episode for run in runs for episode in run.episodes))
    joined = replace(first, feeds=feeds, traces=traces, outputs=outputs)
    return replace(joined, episodes=episodes, calls=sum(run.calls for run in runs))


@dataclass
class _Carried:
    """What one call leaves for the next."""

    fed_back: Values
    states: dict[int, States] = field(default_factory=dict)  # by layer
    memory: Memory = field(default_factory=dict)  # the segments'


class Execution:
    """One pass over calls of a model. With `carry`, each call continues the one before.

    `until` stops at that layer's input, where the graph allows; there are then no outputs.
    With `results_only`, outputs that only hand on a state may come without values.
    """

    def __init__(
        self,
        program: Program,
        runners: Sequence[LayerRunner],
        carry: bool,
        traced: bool = False,
        until: int | None = None,
        progress: Progress = silent,
        results_only: bool = False,
    ) -> None:
        self._program, self._runners, self._carry = program, runners, carry
        self._traced, self._progress = traced, progress
        self._feeds_back, self._until = carry and bool(program.feedback), until
        self._carried = _Carried({link.target: link.initial[None] for link in program.feedback})
        self._results_only = results_only
        wanted = program.results if results_only else range(len(program.outputs))
        self._wanted = [program.outputs[j].name for j in wanted]
        self._split: Split | None = None
        self._has_begun = False
        self._trunk: Execution | None = None
        self._values: Values | None = None  # of the last pass, if it has branches

    def branch(self, program: Program, runners: Sequence[LayerRunner]) -> "Execution":
        """Another variant's execution, for its results alone. It must take each chunk after this.

        Whatever its own layers cannot change, it takes from this one.
        """
        other = Execution(program, runners, self._carry, progress=self._progress, results_only=True)
        other._trunk, self._values = self, self._values or {}
        return other

    def advance(self, inputs: Values) -> Run:
        """Run the next calls, which are in the formats of the program's inputs."""
        calls = calls_in(inputs)
        if self._feeds_back and calls > 1 and not self._has_begun:
            self._split = self._valid_split(inputs)
        self._has_begun = True
        if not self._by_call:
            return self._pass(inputs, calls)
        trips = calls * (len(self._steps) - len(self._runners))
        if self._program.splitter is None or trips < FEWEST_TRIPS_TO_SAVE:
            return self._call_by_call(inputs)
        program = self._program  # the child gets only what it needs of it
        plain = Program(program.inputs, program.outputs, program.steps, program.feedback)
        run, self._carried = call_loaded(
            key_of(*program.steps, *program.outputs, *self._runners),
            partial(pickle.dumps, (plain, self._runners)),
            pickle.loads,
            Execution._in_child,
            (inputs, self._carried, self._traced, self._results_only),
        )
        return run

    @staticmethod
    def _in_child(
        model: tuple[Program, Sequence[LayerRunner]], request: tuple[Values, _Carried, bool, bool]
    ) -> tuple[Run, _Carried]:
        """The layers go to the runtime, which saves a trip between processes for every step."""
        inputs, carried, traced, results_only = request
        execution = Execution(*model, True, traced, results_only=results_only)
        execution._carried = carried
        return execution._call_by_call(inputs), carried

    def _call_by_call(self, inputs: Values) -> Run:
        singles = ({n: x[k : k + 1] for n, x in inputs.items()} for k in range(calls_in(inputs)))
        return join_runs([self._pass(single, 1) for single in singles], self._runners, True)

    @property
    def _by_call(self) -> bool:
        return self._feeds_back and self._split is None

    @property
    def _steps(self) -> tuple[Segment | Site, ...]:
        return (self._split or self._program).steps

    def _valid_split(self, inputs: Values) -> Split | None:
        splitter = self._program.splitter
        split = splitter.split(self._program, inputs, self._wanted) if splitter else None
        kept = split.kept.items() if split else ()
        return split if all(_survives(state, self._runners[k]) for k, state in kept) else None

    def _pass(self, inputs: Values, calls: int) -> Run:
        """Take all the calls through each step in turn."""
        fed_back = {} if self._split else self._carried.fed_back
        values = {name: np.repeat(x, calls, axis=0) for name, x in fed_back.items()}
        values |= inputs
        feeds: dict[int, Feed] = {}
        traces: dict[int, Trace] = {}
        along_time, steps = set(), self._steps
        trunk = self._trunk
        if trunk is not None and trunk._values and trunk._steps is steps and not self._by_call:
            pairs = enumerate(zip(self._runners, trunk._runners, strict=True))
            steps = _downstream(steps, {k for k, (own, other) in pairs if own is not other})
            values = dict(trunk._values)
        for step in steps:
            if isinstance(step, Segment):
                values |= step.run(values, calls, self._carried.memory if self._carry else None)
                continue
            k, runner = step.layer, self._runners[step.layer]
            feed = adapted_feed(step.as_seen(runner.layer), step.feed(values, calls))
            carried = self._carry and step.continues
            if carried:
                along_time.add(k)
            if k == self._until and self._can_stop(k, feed, carried):
                feed = _on_the_data(feed, inputs)
                feeds[k] = self._as_one_sequence(k, feed, calls) if carried else feed
                self._carried.states[k] = (None,) * len(runner.plans)  # "continues" for the reader
                is_last = step is self._program.steps[-1]
                finish = partial(self._finish, step, values, calls) if is_last else None
                return Run(feeds, traces, (), frozenset(along_time), finish=finish)
            run_layer = self._run_carried if carried else self._run_fresh
            feeds[k], trace, result = run_layer(step, feed, calls)
            if self._traced and trace is not None:
                traces[k] = trace
            values |= self._publish(step, values, calls, result)
        if self._values is not None:
            self._values = values
        if self._by_call:
            self._carried.fed_back = {
                link.target: link.carried(values[link.source]) for link in self._program.feedback
            }
        return Run(feeds, traces, self._outputs(values, calls), frozenset(along_time))

    def _publish(self, site: Site, values: Values, calls: int, result: LayerResult) -> Values:
        layer = site.as_seen(self._runners[site.layer].layer)
        output, states = original_output(layer, result.output), original_states(layer, result.state)
        return site.publish(replace(result, output=output, state=states), values, calls)

    def _finish(
        self, site: Site, values: Values, calls: int, result: LayerResult
    ) -> tuple[Tensor, ...]:
        return self._outputs({**values, **self._publish(site, values, calls, result)}, calls)

    def _outputs(self, values: Values, calls: int) -> tuple[Tensor, ...]:
        def output(port: Port) -> Array:
            is_wanted = port.name in self._wanted
            return values[port.name] if is_wanted else np.zeros((calls, 0), port.dtype)

        return tuple(Tensor(output(p), p.quantization, p.name) for p in self._program.outputs)

    def _can_stop(self, k: int, feed: Feed, carried: bool) -> bool:
        return not self._by_call and (not carried or self._joins_in_time(k, feed))

    def _joins_in_time(self, k: int, feed: Feed) -> bool:
        """Whether carried calls of a layer may run as one sequence."""
        runner = self._runners[k]
        if self._split and (self._graph_keeps_state(k, feed) or not runner.resumable):
            return False
        return _is_one_sequence(runner) and feed.mask is None

    def _graph_keeps_state(self, k: int, feed: Feed) -> bool:
        if self._runners[k].layer.output_maps or (self._split and k in self._split.kept):
            return False
        return self._feeds_back and feed.state is not None

    def _run_fresh(self, site: Site, feed: Feed, calls: int) -> LayerRun:
        runner = self._runners[site.layer]
        if site.needs_cell or _is_held_whole(runner, feed, self._traced):
            trace = runner.trace(feed)
            return feed, trace, result_of(site, trace.signals, trace.state)
        return feed, None, output_only(runner, feed, self._progress)

    def _entering_state(self, k: int, feed: Feed, rows: int) -> States | None:
        """The graph's own state where it feeds one back, else the state kept here."""
        if k in self._carried.states and not self._graph_keeps_state(k, feed):
            return self._carried.states[k]
        return feed.rows(0, rows).state

    def _as_one_sequence(self, k: int, feed: Feed, calls: int) -> Feed:
        rows = feed.batch // calls
        state = self._entering_state(k, feed, rows)
        return Feed(
            calls_to_time(feed.input, calls),
            state if state and any(state) else None,
            aux=feed.aux and calls_to_time(feed.aux, calls),
            call_steps=feed.steps,
        )

    def _run_carried(self, site: Site, feed: Feed, calls: int) -> LayerRun:
        k, runner = site.layer, self._runners[site.layer]
        rows = feed.batch // calls
        if calls > 1 and self._joins_in_time(k, feed):
            whole = self._as_one_sequence(k, feed, calls)
            trace = runner.trace(whole)
            self._carried.states[k] = trace.state
            return whole, trace, result_by_call(site, trace, calls)
        singles = []
        for start in range(0, feed.batch, rows):
            single = feed.rows(start, start + rows)
            single = replace(single, state=self._entering_state(k, single, rows))
            singles.append(self._run_fresh(site, single, 1))
            self._carried.states[k] = singles[-1][2].state
        return join_layer_runs(singles, _is_one_sequence(runner))


def _downstream(steps: Sequence[Segment | Site], layers: set[int]) -> tuple[Segment | Site, ...]:
    """These layers' steps, and all that take a value from them."""
    changed, found = set[str](), []
    for step in steps:
        is_own = isinstance(step, Site) and step.layer in layers
        if is_own or not changed.isdisjoint(step.inputs):
            found.append(step)
            changed.update(step.outputs)
    return tuple(found)


def _on_the_data(feed: Feed, inputs: Values) -> Feed:
    """A feed that only reshapes the data becomes a view of it, as recordings keep their feeds."""
    own = feed.input.data
    for x in inputs.values():
        if (x.size, x.dtype) == (own.size, own.dtype) and not np.may_share_memory(x, own):
            view = x.reshape(own.shape)
            if np.array_equal(view, own):
                return replace(feed, input=replace(feed.input, data=view))
    return feed


def _survives(kept: KeptState, runner: LayerRunner) -> bool:
    """Whether a layer would get its state back from the graph just as it left it."""
    is_float = runner.layer.precision == "float32" and not any(kept.formats.values())
    if is_float or runner.layer.output_maps:
        return True
    trace = runner.trace(kept.feed)
    (state,) = trace.state
    return all(
        {*kept.formats[name], trace.signals[name].quantization} == {left.quantization}
        for name, left in (("output", state.output), ("cell", state.cell))
        if left is not None
    )
