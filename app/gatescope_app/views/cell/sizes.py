"""The two sizes of drawing, in units that are pixels when the drawing is not scaled."""

from dataclasses import dataclass

from gatescope_app.views.cell.geometry import Point


@dataclass(frozen=True)
class Rows:
    """The height of each row's middle, from the top down."""

    state: float
    branch: float
    squash: float
    product: float
    times: float
    value: float
    gate: float
    sum: float
    norm: float
    weights: float
    rail: float
    bus: float


@dataclass(frozen=True)
class Form:
    #: The full form also shows the sums and products, and names things in words.
    is_full: bool
    rows: Rows
    pitch: float  # from column to column
    lead: float  # how far left of the first column the state enters
    value: Point
    titled_value: Point
    gate: Point
    weights: Point
    box: Point
    circle: float
    bend: float
    stroke: float
    type_size: float
    small_type_size: float
    margin: float


FULL = Form(
    is_full=True,
    rows=Rows(19, 43, 65, 107, 152, 198, 254, 312, 354, 390, 419, 446),
    pitch=140,
    lead=96,
    value=(116, 38),
    titled_value=(116, 38),
    gate=(108, 48),
    weights=(100, 24),
    box=(48, 22),
    circle=26,
    bend=8,
    stroke=1.5,
    type_size=13.5,
    small_type_size=11,
    margin=14,
)
COMPACT = Form(
    is_full=False,
    rows=Rows(24, 39, 55, 66, 81, 119, 158, 172, 188, 211, 225, 235),
    pitch=56,
    lead=0,
    value=(46, 37),
    titled_value=(46, 48),
    gate=(38, 28),
    weights=(26, 15),
    box=(30, 15),
    circle=16,
    bend=4,
    stroke=1.1,
    type_size=11,
    small_type_size=9.5,
    margin=5,
)
