"""The task's metric, accuracy or RMSE, and all the words for it."""

from dataclasses import dataclass
from typing import Literal

_FEWEST_TO_DOUBT = 10  # answers
_LEAST_SKILL = 0.1  # of the answers that the commonest label gets wrong

Figures = dict[str, float | None]


@dataclass(frozen=True)
class Metric:
    """A variant's figure beside its reference's."""

    key: Literal["accuracy", "rmse"]
    value: float
    reference: float
    #: What the best constant answer reaches: the commonest label, or the targets' mean.
    baseline: float
    answers: int  # how many were scored
    each_step: bool = False
    mae: float | None = None
    reference_mae: float | None = None
    #: An order of the classes in which the reference does far better, and its accuracy then.
    better_order: tuple[tuple[str, ...], float] | None = None

    @property
    def name(self) -> str:
        return ("accuracy" if self.key == "accuracy" else "RMSE") + " by step" * self.each_step

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    def text(self, value: float) -> str:
        """Any value of this metric."""
        if self.key == "accuracy":
            return f"{value:.1%}"
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"

    @property
    def drop(self) -> float:
        """Against the reference: the points of accuracy lost, or the per cent that RMSE rose."""
        if self.key == "accuracy":
            return round(100 * (self.reference - self.value), 9)
        if not self.reference:
            return float("inf") if self.value else 0.0
        return round(100 * (self.value / self.reference - 1), 9)

    @property
    def loss(self) -> float:
        """The drop as a share: of the answers, or of the targets' own deviation.

        A single answer can turn on a near tie, so it does not count.
        """
        if self.key == "accuracy":
            lost = round((self.reference - self.value) * self.answers)
            return lost / self.answers if lost > 1 else 0.0
        return max(self.value - self.reference, 0.0) / (max(self.baseline, self.reference) or 1.0)

    @property
    def skill(self) -> float:
        """By how much the reference beats the baseline, as a share."""
        if self.key == "accuracy":
            return self.reference - self.baseline
        return 1 - self.reference / self.baseline if self.baseline else 0.0

    def beside(self, other: str = "reference") -> str:
        """As in "accuracy 57.8% (reference 98.0%)"."""
        return f"{self.name} {self.text(self.value)} ({other} {self.text(self.reference)})"

    def mae_beside(self, other: str = "reference") -> str:
        """As `beside`, for the mean absolute error. Empty for classes."""
        if self.mae is None or self.reference_mae is None:
            return ""
        return f"MAE {self.text(self.mae)} ({other} {self.text(self.reference_mae)})"

    def line(self, other: str = "reference") -> str:
        """All its figures, as a line of a command's output."""
        text = ", ".join(filter(None, (self.beside(other), self.mae_beside(other))))
        return text[0].upper() + text[1:]

    def change(self, before: float) -> str:
        """As in "takes accuracy from 57.8% to 98.0%", or "leaves accuracy at 98.0%"."""
        if self.text(before) == self.text(self.value):
            return f"leaves {self.name} at {self.text(before)}"
        return f"takes {self.name} from {self.text(before)} to {self.text(self.value)}"

    @property
    def cost(self) -> str:
        """As in "−3.2 points" or "RMSE +4.0%"."""
        text = (
            f"{0 - self.drop:+.1f} points" if self.key == "accuracy" else f"RMSE {self.drop:+.1f}%"
        )
        return text.replace("-", "−")

    def past_limit(self, limit: float) -> str:
        """How the drop exceeds a limit on it."""
        if self.key == "accuracy":
            return f"{self.name} falls by {self.drop:.2f} points, and the limit is {limit:g}"
        return f"{self.name} rises by {self.drop:.2f}%, and the limit is {limit:g}%"

    @property
    def doubt(self) -> str:
        """A sentence if the reference lacks skill, which hints at a mistake in the data."""
        if self.better_order:
            names, reached = self.better_order
            return (
                f'The classes seem to be in another order. Name the classes "{", ".join(names)}" '
                f"and the reference reaches {self.text(reached)}."
            )
        if self.answers < _FEWEST_TO_DOUBT:
            return ""
        if self.key == "rmse" and self.skill <= 0 < self.baseline:
            return (
                "The reference does no better than the targets' mean: check their scale, the "
                "horizon and the input's scaler."
            )
        if self.key == "accuracy" and self.skill < _LEAST_SKILL * (1 - self.baseline):
            return (
                "The reference does little better than guessing: check the order of the classes "
                "and the input's scale."
            )
        return ""


def figures(metric: Metric | None, other: str | None = "reference") -> Figures:
    """For JSON, with the same keys for every task. `other` prefixes the reference's, if any."""
    own: Figures = dict.fromkeys(("accuracy", "rmse", "mae"))
    others = dict(own)
    if metric is not None:
        own |= {metric.key: metric.value, "mae": metric.mae}
        others |= {metric.key: metric.reference, "mae": metric.reference_mae}
    return own | {f"{other}_{key}": value for key, value in others.items() if other}
