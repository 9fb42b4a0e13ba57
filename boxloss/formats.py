"""Conversion between box formats."""

from torch import Tensor

from boxloss._core.checks import NUMBER, check_tensor
from boxloss._core.conversion import converted
from boxloss._core.declaring import public
from boxloss._core.dtypes import exact_dtype, result_dtype
from boxloss._core.kinds import CUBOID, KIND_OF
from boxloss._core.spec import check_format
from boxloss._core.unwrapping import as_plain, carried_format


@public
def convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Returns the boxes in another format, as a new, differentiable tensor.

    It goes between any two 2-D formats, between the two 3-D formats, and from a 3-D box to its
    footprint. Where `out_fmt` cannot hold the shape, the result is the smallest box of its kind
    around it. A rotated box made from corners has w >= h, and its angle in clockwise radians is
    in [-pi/2, pi/2). A row of zeros stays zeros, and a row with NaN or infinity becomes NaN.

    Args:
        boxes: `[..., K]`, of any integer or floating-point dtype. A torchvision `BoundingBoxes`
            is read in the format that it carries.
        in_fmt: "xyxy", "xywh" or "cxcywh" for axis-aligned boxes, "cxcywha" or "cxcywhr" for
            rotated ones, "xyxyxyxy" for four corners, and "center3d" or "bottom3d" for 3-D boxes.
        out_fmt: One of the same.

    Returns:
        The boxes in float32, or in float64 if `boxes` is.

    Example:
        >>> corners = torch.tensor([0, 0, 4, 0, 4, 2, 0, 2])
        >>> boxloss.convert(corners, "xyxyxyxy", "cxcywha").tolist()
        [2.0, 1.0, 4.0, 2.0, 0.0]
    """
    for name, fmt in (("in_fmt", in_fmt), ("out_fmt", out_fmt)):
        check_format(fmt, tuple(KIND_OF), name)
    check_tensor("boxes", boxes, NUMBER)
    carried = carried_format(boxes)
    if carried is not None:
        in_fmt, boxes = carried, as_plain(boxes, carried)
    elif boxes.dim() == 0 or boxes.shape[-1] != KIND_OF[in_fmt].columns:
        raise ValueError(
            f"boxes must have shape [..., {KIND_OF[in_fmt].columns}] for in_fmt={in_fmt!r}; "
            f"got {list(boxes.shape)}"
        )
    if out_fmt in CUBOID.formats and in_fmt not in CUBOID.formats:
        raise ValueError(
            f"out_fmt={out_fmt!r} needs 3-D boxes, and boxes in {in_fmt!r} have no z or height"
        )
    return converted(boxes.to(exact_dtype(boxes)), in_fmt, out_fmt).to(result_dtype(boxes))
