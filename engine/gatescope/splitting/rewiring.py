"""Schedules a streaming graph without its feedback, so that each step takes many calls at once."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from gatescope.graph.cut import Cut, written_by
from gatescope.graph.program import Feedback, Runnable, Segment
from gatescope.graph.schedule import schedule
from gatescope.graph.site import Site
from gatescope.graph.structure import Graph, Operand, Operator
from gatescope.host.many_calls import Bundle, CallLoop, DelayLine
from gatescope.layers import Array
from gatescope.recognition.wires import UntraceableError
from gatescope.splitting.ownership import Echo, FedBack
from gatescope.splitting.sampled import SampledCall

#: The child takes so many calls at once that the largest tensor has about this many values.
_VALUES_AT_ONCE = 1 << 20


class Rewiring:
    """Replaces each tensor that is moved out of the state by a delay line from its true roots.

    The layers of `cuts` that keep their own state read constants. `views` are the tensors that
    moves make of the state, and `moved` all that moves make.
    """

    def __init__(
        self,
        call: SampledCall,
        cuts: Sequence[Cut],
        state: FedBack,
        targets: Collection[int],
        views: Collection[int],
        moved: Collection[int],
        part: Callable[[Graph, Sequence[int], Sequence[int]], Runnable],
    ) -> None:
        self._call, self._cuts, self._state = call, cuts, state
        self._graph, self._values, self._pasts = call.graph, dict(call.values), dict(state.pasts)
        self._targets, self._views, self._moved, self._part = targets, views, moved, part
        self._given = [tensor for tensor in call.graph.inputs if tensor not in targets]

    def steps(self, wanted: Sequence[int], checks: Sequence[Operator]) -> list[Segment | Site]:
        """Raises `UntraceableError` if a layer's result comes back to it in a later call."""
        reads = [link.tensor for cut in self._cuts for link in cut.reads]
        goals = [*wanted, *(t for check in checks for t in check.reads)]
        goals += [t for t in reads if t in self._call.varying]
        lines, flow = self._flow(goals)
        own = list(checks)
        while lines:
            tensor = next(iter(lines))
            producer = flow.producer(tensor)
            assert producer is not None
            if tensor in (earlier := set(flow.upstream(producer.reads))):
                cycle = earlier & flow.varying([tensor])
                inside = {t: lines.pop(t) for t in sorted(cycle.intersection(lines))}
                own.append(self._loop(flow, cycle, inside, goals))
            else:
                own.append(self._line(tensor, lines.pop(tensor)))
        steps = self._scheduled(self._cuts, self._given, wanted, own)
        return list(self._bundled(steps, set(map(self._graph.key, (*wanted, *reads)))))

    def _scheduled(
        self,
        cuts: Sequence[Cut],
        given: Sequence[int],
        wanted: Sequence[int],
        own: Sequence[Operator],
    ) -> list[Segment | Site]:
        graph = self._graph
        return schedule(graph, cuts, given, wanted, lambda *ends: self._part(graph, *ends), own)

    def _flow(self, goals: Sequence[int]) -> tuple[dict[int, list[Echo]], Graph]:
        """The delay lines that the goals need, and what depends on what across calls."""
        graph, at_hand = self._graph, {*self._given, *written_by(self._cuts)}
        operators = [
            Operator("layer", tuple(r.tensor for r in cut.reads), tuple(written_by([cut])))
            for cut in self._cuts
        ]
        lines, seen, pending = {}, set(at_hand), list(goals)
        while pending:
            if (tensor := pending.pop()) in seen:
                continue
            seen.add(tensor)
            if (echoes := self._echoes(tensor, tensor in goals, at_hand)) is not None:
                lines[tensor], reads = echoes, self._varying_roots(echoes)
            else:
                reads = producer.reads if (producer := graph.producer(tensor)) else ()
            operators.append(Operator("tensor", reads, (tensor,)))
            pending += reads
        return lines, replace(graph, operators=tuple(operators))

    def _echoes(self, tensor: int, is_goal: bool, at_hand: set[int]) -> list[Echo] | None:
        """None for a tensor that the native runtime computes."""
        if tensor not in self._values or not (is_goal or tensor in self._views):
            return None
        if tensor in self._views or tensor not in self._call.varying:
            return self._state.echoes(tensor)
        # What is only moved from layer to layer needs no trip to the runtime.
        echoes = self._state.echoes(tensor) if tensor in self._moved else None
        return echoes if echoes and at_hand.issuperset(self._varying_roots(echoes)) else None

    def _varying_roots(self, echoes: Sequence[Echo]) -> tuple[int, ...]:
        return tuple(echo.root for echo in echoes if not self._is_constant(echo.root))

    def _is_constant(self, root: int) -> bool:
        is_sampled = root in self._call.values
        return root in self._targets or (is_sampled and root not in self._call.varying)

    def _line(self, tensor: int, echoes: Sequence[Echo]) -> Operator:
        like = self._values[tensor]
        roots = sorted({echo.root for echo in echoes}, key=lambda t: (self._is_constant(t), t))
        starts = np.cumsum([0, *(self._values[root].size for root in roots)]).tolist()
        depth, width = max(int(echo.delays.max()) for echo in echoes), starts[-1]
        past, picks = np.zeros((depth, width), like.dtype), np.zeros(like.size, np.intp)
        for echo in echoes:
            start, rows = starts[roots.index(echo.root)], int(echo.delays.max())
            picks[echo.where] = (depth - echo.delays) * width + start + echo.places
            if rows:
                known = self._pasts[echo.root][-rows:]
                past[-rows:, start : start + known.shape[1]] = known
        constants = [self._values[root] for root in roots if self._is_constant(root)]
        line = DelayLine.of(tensor, picks.reshape(like.shape), past, constants)
        return Operator("line", tuple(roots[: len(roots) - len(constants)]), (tensor,), line)

    def _loop(
        self, flow: Graph, cycle: set[int], lines: Mapping[int, list[Echo]], goals: Sequence[int]
    ) -> Operator:
        """Operators that feed themselves, such as a running mean, take their calls one by one."""
        if cycle & written_by(self._cuts):
            raise UntraceableError
        inside = [op for op in flow.operators if cycle.intersection(op.outputs)]
        others = (op for op in flow.operators if cycle.isdisjoint(op.outputs))
        outputs = sorted(cycle & {*goals, *(t for op in others for t in op.reads)})
        inputs = sorted({t for op in inside for t in op.reads if t in self._call.varying} - cycle)
        if not self._values.keys() >= {*inputs, *outputs}:
            raise UntraceableError
        previous: dict[int, int] = {}
        own = [
            self._line(tensor, [part for e in echoes for part in self._late(e, cycle, previous)])
            for tensor, echoes in lines.items()
        ]
        steps = self._scheduled((), [*inputs, *previous.values()], [*outputs, *previous], own)
        key = self._graph.key
        feedback = tuple(
            Feedback(key(root), key(late), self._pasts[root][-1].reshape(self._values[root].shape))
            for root, late in previous.items()
        )
        segments = tuple(step for step in steps if isinstance(step, Segment))
        loop = CallLoop(segments, tuple(map(key, inputs)), tuple(map(key, outputs)), feedback)
        return Operator("loop", tuple(inputs), tuple(outputs), loop)

    def _late(self, echo: Echo, cycle: set[int], previous: dict[int, int]) -> Iterator[Echo]:
        """Within a cycle, a root's earlier values come from a tensor that is one call late."""
        is_late = (echo.delays > 0) & (echo.root in cycle)
        if is_late.any() and echo.root not in previous:
            operands = self._graph.operands
            previous[echo.root] = late = len(operands)
            self._graph = replace(self._graph, operands=(*operands, Operand(f"previous#{late}")))
            self._values[late] = self._values[echo.root]
            self._pasts[late] = self._pasts[echo.root][:-1]
        for chosen, lag in ((~is_late, 0), (is_late, 1)):
            if chosen.any():
                root = previous[echo.root] if lag else echo.root
                yield Echo(root, echo.where[chosen], echo.places[chosen], echo.delays[chosen] - lag)

    def _bundled(self, steps: Sequence[Segment | Site], kept: set[str]) -> Iterator[Segment | Site]:
        """The segments between two layers go to the child together, unless all are delay lines."""
        sizes: list[Array] = [x for t, x in self._values.items() if t in self._call.varying]
        most, done = max(_VALUES_AT_ONCE // max(x.size for x in sizes), 1), 0
        for _, group in groupby(steps, lambda s: isinstance(s, Segment) and bool(s.outputs)):
            members = list(group)
            done += len(members)
            segments = [s for s in members if isinstance(s, Segment) and s.outputs]
            if all(isinstance(segment.runnable, DelayLine) for segment in segments):
                yield from members
                continue
            later = kept.union(*(s.inputs for s in steps[done:] if isinstance(s, Segment)))
            made = [key for segment in segments for key in segment.outputs]
            inputs = tuple(sorted({key for s in segments for key in s.inputs}.difference(made)))
            outputs = tuple(key for key in made if key in later)
            yield Segment(Bundle(tuple(segments), inputs, outputs, most), inputs, outputs)
