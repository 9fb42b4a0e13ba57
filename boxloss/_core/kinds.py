"""The kinds of box, as in csrc/geometry/kinds.h."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

MIN_SIDE = 1e-7


@dataclass(frozen=True)
class Kind:
    name: str
    columns: int
    formats: tuple[str, ...]  # that the kernels read; the first is the default
    sides: Callable[[str, Tensor], Tensor]  # [..., sides] of floating-point boxes in a format
    unit_box: tuple[float, ...]  # sound in every format
    iou: str  # the name of its exact IoU
    layouts: str  # the formats in words, for docstrings
    converts: tuple[str, ...] = ()  # further values of `fmt`, which are converted first
    carried: tuple[str, ...] = ()  # further formats that a BoundingBoxes may have


def _two_sides(fmt: str, boxes: Tensor) -> Tensor:
    return boxes[..., 2:4] - boxes[..., :2] if fmt == "xyxy" else boxes[..., 2:4]


ALIGNED = Kind(
    "axis-aligned",
    4,
    ("xyxy", "xywh", "cxcywh"),
    _two_sides,
    (0, 0, 1, 1),
    "iou",
    '"xyxy" is two opposite corners. "xywh" and "cxcywh" are the top-left corner or the centre, '
    "then the width and the height.",
)
ROTATED = Kind(
    "rotated",
    5,
    ("cxcywha", "cxcywhr"),
    _two_sides,
    (0, 0, 1, 1, 0),
    "rotated_iou",
    '"cxcywha" is centre x, centre y, width, height, and the angle in radians, clockwise on '
    'screen. "cxcywhr" has the angle in degrees, counter-clockwise. "xyxyxyxy" is four corners '
    "in 8 columns, read as the smallest rectangle around them.",
    converts=("xyxyxyxy",),
    carried=(*ALIGNED.formats, "xywhr", "xyxyxyxy"),
)

KINDS = (ALIGNED, ROTATED)
KIND_OF = {fmt: kind for kind in KINDS for fmt in kind.formats}


def sides(fmt: str, boxes: Tensor) -> Tensor:
    return KIND_OF[fmt].sides(fmt, boxes)
