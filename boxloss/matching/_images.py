"""Reads whatever holds an image as upright RGB, and cuts regions out of it."""

import math
import os
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

ImageLike = Image.Image | np.ndarray | Tensor | str | os.PathLike[str]
Size = tuple[int, int]  # width, height

MOST_PIXELS = 4096 * 4096
LEAST_TEMPLATE_SIDE = 4


def _check_size(role: str, width: int, height: int) -> None:
    if not width * height:
        raise ValueError(f"the {role} is empty: {width} x {height} pixels")
    if width * height > MOST_PIXELS:
        raise ValueError(
            f"the {role} has {width} x {height} pixels, and the limit is {MOST_PIXELS:,} "
            "(4096 x 4096); shrink it or cut it into tiles"
        )


def _from_array(role: str, pixels: np.ndarray) -> Image.Image:
    """From `[height, width, channels]`."""
    _check_size(role, pixels.shape[1], pixels.shape[0])
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]]
    if pixels.dtype.kind not in "biuf":
        raise TypeError(f"the {role} must hold numbers; got dtype {pixels.dtype}")
    white = 1 if pixels.dtype.kind in "bf" else 65535 if pixels.dtype.str[1:] == "u2" else 255
    # Resampling overshoots a little.
    if not (pixels.min() >= -0.25 * white and pixels.max() <= 1.25 * white):
        raise ValueError(
            f"the {role}'s {pixels.dtype} pixels must be from 0 to {white}; "
            f"got {pixels.min():g} to {pixels.max():g}"
        )
    levels = pixels.astype(np.float32) * (255 / white)
    return Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))


def _from_pil(role: str, image: Image.Image) -> Image.Image:
    _check_size(role, *image.size)  # before decoding
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # convert() would clip these
        return _from_array(role, np.asarray(image)[..., None])
    return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")


def read_image(role: str, image: ImageLike) -> Image.Image:
    if isinstance(image, Tensor | np.ndarray):
        layout = (
            "[channels, height, width]"
            if isinstance(image, Tensor)
            else "[height, width, channels]"
        )
        pixels = image
        if isinstance(pixels, Tensor):
            pixels = pixels.float() if pixels.is_floating_point() else pixels
            pixels = (pixels.movedim(0, -1) if pixels.ndim == 3 else pixels).numpy(force=True)
        pixels = pixels[..., None] if pixels.ndim == 2 else pixels
        if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4:
            raise ValueError(
                f"the {role} must be [height, width], or {layout} with 1 to 4 channels; "
                f"got {list(image.shape)}"
            )
        return _from_array(role, pixels)
    if not isinstance(image, Image.Image | str | os.PathLike):
        raise TypeError(
            f"the {role} must be a PIL image, array, tensor or path; got {type(image).__name__}"
        )
    try:
        if isinstance(image, Image.Image):
            return _from_pil(role, image)
        with Image.open(image) as opened:
            return _from_pil(role, opened)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the {role} {image}: {error}") from error


def read_pair(template: ImageLike, scene: ImageLike) -> tuple[Image.Image, Image.Image]:
    template, scene = read_image("template", template), read_image("scene", scene)
    size = f"{template.width} x {template.height}"
    if template.width > scene.width or template.height > scene.height:
        raise ValueError(
            f"the template ({size}) is larger than the scene ({scene.width} x {scene.height}); "
            "the template comes first, at about the size that it has in the scene"
        )
    if min(template.size) < LEAST_TEMPLATE_SIDE:
        raise ValueError(f"the template needs {LEAST_TEMPLATE_SIDE} pixels a side; got {size}")
    return template, scene


def whole(image: Image.Image) -> Tensor:
    return torch.tensor([[0.0, 0, *image.size]], dtype=torch.float32)


def _cut(image: Image.Image, box: Sequence[float], size: Size) -> np.ndarray:
    left, top, right, bottom = box
    x0, y0, x1, y1 = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
    inside = max(x0, 0), max(y0, 0), min(x1, image.width), min(y1, image.height)
    beyond = (inside[1] - y0, y1 - inside[3]), (inside[0] - x0, x1 - inside[2]), (0, 0)
    region = Image.fromarray(np.pad(np.asarray(image.crop(inside)), beyond, mode="edge"))
    within = left - x0, top - y0, right - x0, bottom - y0
    return np.asarray(region.resize(size, Image.Resampling.BILINEAR, within))


def crops(image: Image.Image, boxes: Tensor, size: Size) -> Tensor:
    """`[N, 3, height, width]` from 0 to 1. A box may reach past the edge, which is repeated."""
    pixels = np.stack([_cut(image, box, size) for box in boxes.tolist()])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).float() / 255


def grid_like(image: Image.Image, side: int) -> Size:
    """About `side` squared cells, in the image's proportions as far as 1 to 9."""
    stretch = min(max(math.sqrt(image.width / image.height), 1 / 3), 3)
    return round(side * stretch), round(side / stretch)


def centre_weights(size: Size) -> Tensor:
    """Weights that sum to 1 and fall towards the edges, where a box holds background."""
    x, y = ((torch.arange(count) + 0.5) / count - 0.5 for count in size)
    weights = torch.exp(-(x**2 + y[:, None] ** 2) / (2 * 0.35**2))
    return weights / weights.sum()
