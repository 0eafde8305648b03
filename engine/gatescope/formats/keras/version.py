"""What differs between the releases of Keras. A model runs as in the release that saved it."""

from dataclasses import dataclass
from typing import Literal

from gatescope.errors import ModelError


@dataclass(frozen=True, order=True)
class Version:
    major: int
    minor: int = 0

    @classmethod
    def parse(cls, text: str) -> "Version":
        version = cls(*map(int, text.split(".")[:2]))
        if version.major < 2:
            raise ModelError(f"it was saved by Keras {text}; save it again with Keras 2 or 3")
        return version

    @property
    def hard_sigmoid_slope(self) -> float:
        return 0.2 if self.major == 2 else 1 / 6

    @property
    def merged_mask(self) -> Literal["all", "none", "any"]:
        """A merged step is real if it is so in all inputs, or in any; or the mask is lost."""
        if self.major == 2:
            return "all"
        return "none" if self < Version(3, 4) else "any"

    @property
    def masks_with_initial_state(self) -> bool:
        """Whether a recurrent layer that is given its state still sees its input's mask."""
        return self.major == 2

    @property
    def recurrent_layers_pass_masks(self) -> bool:
        """Whether their output, and TimeDistributed's, carries their input's mask."""
        return self < Version(3, 16)

    @property
    def preprocessing_passes_masks(self) -> bool:
        """Whether the output of Normalization, Rescaling and Identity carries their input's."""
        return self.major > 2

    @property
    def softmax_zeroes_masked(self) -> bool:
        """Whether the Softmax layer gives zeros, not equal shares, where everything is masked."""
        return self >= Version(3, 10)

    @property
    def attention_zeroes_masked(self) -> bool:
        """The same for Attention and AdditiveAttention."""
        return self >= Version(3, 16)

    @property
    def heads_strip_masks(self) -> bool:
        """Whether MultiHeadAttention takes the masks off its inputs, for their later users too."""
        return self >= Version(3, 8)

    @property
    def passes_given_masks(self) -> bool:
        """Whether a layer's output carries a mask given to its call, in place of its input's."""
        return self.major == 2 or self >= Version(3, 11)
