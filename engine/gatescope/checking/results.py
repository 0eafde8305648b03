"""What a comparison found. "Ours" is the run under the user's settings."""

from dataclasses import dataclass

from gatescope.edits.settings import StateMode
from gatescope.layers import Runtime


@dataclass(frozen=True)
class SideValue:
    """What one side has at some place."""

    real: float
    code: int | None = None


@dataclass(frozen=True)
class FirstQuantity:
    """The first quantity within a stage that two arithmetics compute differently."""

    key: str  # as in `inspection.stage`
    ours: SideValue
    theirs: SideValue
    our_steps: tuple[str, ...]
    their_steps: tuple[str, ...]


@dataclass(frozen=True)
class Divergence:
    """One value that differs. Everything is counted from 0."""

    sequence: int
    row: int  # where a layer sees several rows for each sequence
    step: int
    layer: int | None  # None for an output of the model
    unit: int
    stage: str  # a signal's name, or "model_output0"
    ours: SideValue
    theirs: SideValue
    operation: FirstQuantity | None = None


@dataclass(frozen=True)
class SignalDifference:
    """How far the two sides are apart in one signal."""

    signal: str  # its key in a trace file
    is_model_output: bool
    values: int
    differing: int
    max_error: float
    max_codes: int | None  # in the coarser of the two formats; None for floats
    sqnr_db: float
    #: For a model's output: in how many of its vectors another element is the largest.
    top1_changes: int | None
    vectors: int
    first: Divergence | None


@dataclass(frozen=True)
class Match:
    """Another way to run the model, which reproduces a dump."""

    runtime: Runtime | None  # None where only the state mode is another
    state: StateMode | None  # likewise


@dataclass(frozen=True)
class Comparison:
    """Two runs, signal by signal."""

    ours: str
    theirs: str
    signals: tuple[SignalDifference, ...]  # in the order computed
    first: Divergence | None  # in the order computed
    sequences: int  # how many had values compared
    tolerance: str  # a sentence on what counted as a difference
    notes: tuple[str, ...] = ()
    #: For a dump that differs. None where no other ways were tried.
    matches: tuple[Match, ...] | None = None
    readings: tuple[str, ...] = ()  # for a dump: what was inferred about it

    @property
    def agree(self) -> bool:
        return self.first is None


@dataclass(frozen=True)
class Check:
    """A written file's run in its native runtime, set against what Gatescope shows."""

    runtime: Runtime
    calls: int
    max_error: float  # in real units, over the file's outputs
    message: str
    confirmed: bool = True  # False where a build that Gatescope does not know differed
