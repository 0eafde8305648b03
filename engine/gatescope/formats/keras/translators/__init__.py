"""The ONNX counterpart of each Keras layer that has no layer inside it."""

from gatescope.formats.keras.builder import Translator
from gatescope.formats.keras.translators import attention, merging, pointwise, shaping, spatial

#: By class name.
TRANSLATORS: dict[str, Translator] = {
    **attention.TRANSLATORS,
    **merging.TRANSLATORS,
    **pointwise.TRANSLATORS,
    **shaping.TRANSLATORS,
    **spatial.TRANSLATORS,
}
ONE_INPUT = {*pointwise.TRANSLATORS, *shaping.TRANSLATORS, *spatial.TRANSLATORS}
