"""The files that a model can become, from the smallest to the most accurate."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gatescope.checking.overflow import ARM64, can_overflow, wider_sums
from gatescope.edits.settings import Settings
from gatescope.errors import DataError, UnsupportedError
from gatescope.export.preflight import fusion_obstacle
from gatescope.export.quantized.file import integer_file
from gatescope.export.quantized.request import QuantizeRequest, SizePoint
from gatescope.formats.tflite.file import TfliteFile
from gatescope.formats.tflite.pack import pack
from gatescope.graph.program import Port, Values, calls_in
from gatescope.graph.structure import Graph
from gatescope.lowering.integer_graph import Widths, integer_graph
from gatescope.lowering.operations.products import Convolution, Lookup
from gatescope.lowering.translation import CutOutline
from gatescope.quantize.recipes import integer_obstacle
from gatescope.run.experiment import Experiment
from gatescope.run.sampling import Budget, Sample
from gatescope.run.scoring import Score, Scorer
from gatescope.run.variant import Variant
from gatescope.util.progress import Progress, checkpoint, portion
from gatescope.util.text import counted

_RANKING = Budget(1 << 20, episodes=128, calls=192)
_WORTHWHILE_DB = 0.1
_WHOLE_INSTEAD = (
    "A file for whole sequences can be written: the firmware then keeps the latest steps, and "
    "passes them all to each call"
)


@dataclass(frozen=True)
class Choice:
    """The settings of a file's layers, and the widths around them."""

    settings: Settings
    widths: Widths


@dataclass(frozen=True)
class _Upgrade:
    title: str
    apply: Callable[[Choice], Choice]


@dataclass(frozen=True, eq=False)
class UncheckedFile:
    """A file, not yet checked in a runtime."""

    choice: Choice
    variant: Variant  # what should reproduce it
    outline: CutOutline
    file: TfliteFile

    @cached_property
    def content(self) -> bytes:
        return pack(self.file)

    @cached_property
    def places(self) -> dict[int, int]:
        """For each input and output of the outline, its tensor in the file."""
        before, after = ((*g.inputs, *g.outputs) for g in (self.outline.graph, self.file.main))
        return dict(zip(before, after, strict=True))


class Candidates:
    """Makes and scores the files of one request. Raises `UnsupportedError` if there are none."""

    def __init__(
        self, experiment: Experiment, settings: Settings, request: QuantizeRequest
    ) -> None:
        _check_data(experiment)
        self.request, self.notes = request, list[str]()
        self._whole = experiment.in_integers(settings, request.keep_float)
        calibrating, held_out = experiment.split
        self.is_held_out = held_out is not None
        self.scorer = Scorer(held_out or calibrating, self._whole.reference)
        self.calls = self._commonest_calls(experiment)
        self._call = experiment.first_call(self.calls[0])
        self.one_step = request.streaming and not experiment.carry
        shaping = replace(self._whole.lowering.shaping, state_ports=True, one_step=self.one_step)
        try:
            self._outline = self._whole.lowering.outline(self._call, shaping)
        except UnsupportedError as error:
            if self.one_step and self._can_write(one_step=False):
                raise UnsupportedError(f"{error}. {_WHOLE_INSTEAD}") from error
            raise
        self.first = self._smallest(settings)

    @property
    def sketch(self) -> Graph:
        return self._outline.graph

    def can_stream(self) -> bool:
        """Whether the model could take one step a call."""
        return self._can_write(one_step=True)

    def _can_write(self, one_step: bool) -> bool:
        lowering = self._whole.lowering
        try:
            lowering.outline(self._call, replace(lowering.shaping, one_step=one_step))
        except UnsupportedError:
            return False
        return True

    def make(self, choice: Choice) -> UncheckedFile:
        variant = self.variant(choice)
        outline = integer_graph(
            self._outline, self._whole.measurement, variant.layers, choice.widths
        )
        source, shipped = self._whole.lowering.source.program, self._whole.experiment.model.graph
        own = zip(
            (*source.inputs, *source.outputs), (*shipped.inputs, *shipped.outputs), strict=True
        )
        return UncheckedFile(choice, variant, outline, integer_file(outline, dict(own)))

    def variant(self, choice: Choice) -> Variant:
        return self._whole.variant(choice.settings, choice.widths)

    def edits(self, choice: Choice) -> Settings:
        """The settings with all that was searched spelled out."""
        return self._whole.searched(choice.settings)

    def ladder(self, progress: Progress) -> Iterator[tuple[SizePoint, Choice, Score]]:
        """Ever larger files, each better than the last. Bytes go first where they buy the most."""
        choice, score = self.first, self.scorer.score(self.variant(self.first), checkpoint)
        yield self._point("", choice, score), choice, score
        stages = (self._wider, self._second_products)
        for number, stage in enumerate(stages):
            within = portion(progress, number / len(stages), (number + 1) / len(stages))
            upgrades = self._ranked(choice, list(stage(choice)), portion(within, 0, 0.5))
            added: list[str] = []
            for k, upgrade in enumerate(upgrades):
                within(0.5 + 0.5 * k / len(upgrades), f"Trying {upgrade.title}")
                choice, added = upgrade.apply(choice), [*added, upgrade.title]
                found = self.scorer.score(self.variant(choice), checkpoint)
                if found.sqnr_db > score.sqnr_db + _WORTHWHILE_DB:
                    point = self._point(", ".join(added), choice, found)
                    score, added = found, []
                    yield point, choice, score

    def _point(self, added: str, choice: Choice, score: Score) -> SizePoint:
        experiment = self.scorer.experiment
        if not self.is_held_out:
            judged_on = "the calibration data"
        elif experiment.carry and experiment.episodes == self._whole.experiment.episodes:
            judged_on = counted(experiment.count_calls(), "held-out call")
        else:
            judged_on = counted(experiment.sequences, "held-out sequence")
        return SizePoint(added, self._size(choice), score.sqnr_db, judged_on, score.metric)

    def _size(self, choice: Choice) -> int:
        return len(self.make(choice).content)

    def _commonest_calls(self, experiment: Experiment) -> list[Values]:
        """The data of the one shape that the file takes."""

        def shapes(group: Values) -> tuple[tuple[int, ...], ...]:
            return tuple(x.shape[1:] for x in experiment.first_call(group))

        counts = Counter[tuple[tuple[int, ...], ...]]()
        for group in experiment.data.groups:
            counts[shapes(group)] += calls_in(group)
        chosen = max(counts, key=lambda shape: (counts[shape], shape))
        if len(counts) > 1 and not self.request.streaming:
            self.notes.append(
                f"The data has {len(counts)} lengths and a file has one: it takes the commonest, "
                f"{list(chosen[0])}. The figures cover all. --streaming takes any length."
            )
        return [group for group in experiment.data.groups if shapes(group) == chosen]

    def _smallest(self, settings: Settings) -> Choice:
        request = self.request
        settings = replace(settings, precision=request.precision)
        if request.precision == "portable":
            return Choice(self._with_room(settings), Widths(16, request.io or "int16"))
        for cut in self._outline.cuts:
            layer, key = cut.layer, f"{cut.layer.id}.precision"
            why = integer_obstacle(layer.cells[0]) or fusion_obstacle(layer)
            if why is None and len(cut.reads) > 1:
                why = "the fused operator takes no mask and no state from outside"
            if why is not None and key not in settings.edits:
                settings = settings.edited({key: "portable"})
                self.notes.append(f"{layer.id} keeps 16 bits inside, because {why}.")
        return Choice(self._with_room(settings), Widths(8, request.io or "int8"))

    def _with_room(self, settings: Settings) -> Settings:
        """With wider gate sums where the target's int8 layer norm could overflow."""
        experiment = self._whole.experiment
        for part in experiment.resolved_alone(settings) if settings.runtime == ARM64 else ():
            if can_overflow(part.layer):
                wider = wider_sums(experiment, settings, part.layer)
                settings = replace(settings, edits={**wider, **settings.edits})
                self.notes.append(f"{part.layer.id}'s gate sums have room for ARM64's layer norm.")
        return settings

    def _ranked(
        self, choice: Choice, upgrades: Sequence[_Upgrade], progress: Progress
    ) -> list[_Upgrade]:
        """By the error that each saves for a byte, on calibration data."""
        if len(upgrades) < 2:
            return list(upgrades)
        scorer = Scorer(
            Sample.of(self._whole.experiment, _RANKING).experiment, self._whole.reference
        )

        def error(choice: Choice) -> float:
            return float(scorer.score(self.variant(choice), checkpoint).error_energy.sum())

        before, size, worth = error(choice), self._size(choice), {}
        for k, upgrade in enumerate(upgrades):
            progress(k / len(upgrades), f"Weighing {upgrade.title}")
            better = upgrade.apply(choice)
            worth[upgrade] = (before - error(better)) / max(self._size(better) - size, 1)
        return sorted(upgrades, key=worth.__getitem__, reverse=True)

    def _wider(self, choice: Choice) -> Iterator[_Upgrade]:
        for layer in self.variant(choice).layers:
            if layer.precision == "int8" and f"{layer.id}.precision" not in choice.settings.edits:
                yield _edit(f"16 bits in {layer.id}", f"{layer.id}.precision", "portable")
        if choice.widths.bits == 8:
            wide = Widths(16, self.request.io or "int16")
            yield _Upgrade("16 bits around the layers", lambda now: replace(now, widths=wide))

    def _second_products(self, choice: Choice) -> Iterator[_Upgrade]:
        for layer in self.variant(choice).layers:
            key = f"{layer.id}.second_products"
            if layer.precision == "portable" and key not in choice.settings.edits:
                yield _edit(f"second products in {layer.id}", key, True)
        graph = self._outline.graph
        products = [op for op in graph.operators if isinstance(op.options, Convolution | Lookup)]
        for number, product in enumerate(products):
            operation = product.options
            if isinstance(operation, Lookup) or operation.filters[0].size > 1:
                title = f"a second product in {_kind(operation)} {number}"
                yield _second_product(title, graph.operands[product.outputs[0]].name)


def _edit(title: str, key: str, value: str | bool) -> _Upgrade:
    return _Upgrade(title, lambda now: replace(now, settings=now.settings.edited({key: value})))


def _second_product(title: str, name: str) -> _Upgrade:
    def apply(now: Choice) -> Choice:
        names = now.widths.second_products | {name}
        return replace(now, widths=replace(now.widths, second_products=names))

    return _Upgrade(title, apply)


def _kind(operation: Convolution | Lookup) -> str:
    if isinstance(operation, Lookup):
        return "embedding"
    return "dense layer" if operation.window.size == (1, 1) else "convolution"


def _check_data(experiment: Experiment) -> None:
    data = experiment.data
    if data.generated:
        raise DataError(
            "quantizing needs real input: ranges fitted to a generated signal would harm"
        )
    ports = [port for port in experiment.model.graph.inputs if port.default is None]
    if not any(_varies(data.groups, port) for port in ports):
        raise DataError(
            f"{data.name}: the data is constant, so it says nothing of the model's ranges"
        )


def _varies(groups: Sequence[Values], port: Port) -> bool:
    """Whether an input's steps are not all the same."""
    first = groups[0][port.name]
    has_features = first.ndim > 3 and port.time_axis != first.ndim - 2
    step = first.reshape(-1, first.shape[-1])[0] if has_features else first.flat[0]
    return any((group[port.name] != step).any() for group in groups)
