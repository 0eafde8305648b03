"""Images, read a row a step."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from gatescope.data.layout import Layout
from gatescope.data.options import ImportOptions
from gatescope.data.source import EqualSequences, RawInput
from gatescope.errors import DataError, parsing

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def read_image(path: Path, layout: Layout, options: ImportOptions) -> RawInput:
    image = _open(path)
    if options.transpose:
        image = image.transpose(Image.Transpose.TRANSPOSE)
    features = layout.features or image.width
    colour = features == 3 * image.width or layout.step_shape[1:] == (3,)
    deep = image.mode.startswith("I")
    image = image.convert("F") if deep or image.mode == "F" else _flattened(image, colour)
    direction = "column" if options.transpose else "row"
    notes = []

    width = features // 3 if colour else features
    if features == 1:  # a pixel a step
        width = image.width
    elif width != image.width:
        height = layout.length or max(1, round(image.height * width / image.width))
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        notes.append(f"Resized to the model's width of {width} pixels.")
    pixels = np.asarray(image, np.float32) / (65535 if deep else 1 if image.mode == "F" else 255)
    if image.mode == "F" and not deep:
        values = "with its values as they are"
    else:
        values = "from 0 to 1" if pixels.min() >= 0 and pixels.max() <= 1 else "divided by 65,535"
    notes.insert(0, f"Read {direction} by {direction} in {'RGB' if colour else 'grey'}, {values}.")
    if colour and pixels.ndim == 2:
        pixels = pixels.repeat(3, axis=1)
    return RawInput([EqualSequences(pixels.reshape(1, -1, features))], notes, divided=True)


def _open(path: Path) -> Image.Image:
    with path.open("rb") as file, parsing(DataError):
        try:
            with (
                warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
                Image.open(file, formats=_FORMATS) as image,
            ):
                return ImageOps.exif_transpose(image)
        except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
            raise DataError(
                f"the image is past the limit of {Image.MAX_IMAGE_PIXELS:,} pixels"
            ) from error
        except UnidentifiedImageError as error:
            raise DataError("the content is not that of an image") from error


def _flattened(image: Image.Image, colour: bool) -> Image.Image:
    """Transparent parts become white, as a viewer shows them."""
    paper = Image.new("RGBA", image.size, "white")
    with parsing(DataError):  # a palette or a colour space may be damaged too
        coloured = image.convert("RGBA")
    return Image.alpha_composite(paper, coloured).convert("RGB" if colour else "L")
