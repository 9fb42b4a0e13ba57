"""What a call computes, apart from its tensors, and the checks of its options."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

ROTATED_FORMATS = ("cxcywha", "cxcywhr")
ALIGNED_FORMATS = ("xyxy", "xywh", "cxcywh")
REDUCTIONS = ("none", "sum", "mean")

# An option that is one of these words travels as its index.
KFIOU_TRANSFORMS = ("none", "exp", "ln")
DISTANCE_TRANSFORMS = ("log1p", "sqrt", "none")
KLD_DIRECTIONS = ("target_pred", "pred_target", "mean", "max", "min")
IOU_TRANSFORMS = ("linear", "square", "log")

MIN_SIDE = 1e-7
_LARGEST_OPTION = 1e30  # leaves room in float32


class LossSpec(NamedTuple):
    """A loss or overlap with checked settings. `boxloss.autograd.loss_spec` makes one."""

    name: str
    options: tuple[float, ...]  # in the order of the Options in csrc/losses/
    fmt: str
    similarity: bool  # an overlap, under the overlaps' rules
    reduction: str


class BlockSpec(NamedTuple):
    """A building block: the trailing shape of each input and output."""

    name: str
    inputs: tuple[tuple[int, ...], ...]
    outputs: tuple[tuple[int, ...], ...]


BLOCKS = {
    "to_gaussian": BlockSpec("to_gaussian", ((5,),), ((2,), (2, 2))),
    "kalman_covariance": BlockSpec("kalman_covariance", ((2, 2), (2, 2)), ((2, 2),)),
}


def columns_of(fmt: str) -> int:
    return 5 if fmt in ROTATED_FORMATS else 4


def choice(name: str, value: object, choices: Sequence[str]) -> float:
    for index, candidate in enumerate(choices):
        if value == candidate:
            return float(index)
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def number(name: str, value: float, low: float = 0.0, high: float = _LARGEST_OPTION) -> float:
    if type(value) is not float:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{name} must be a number; got {type(value).__name__}")
        value = float(value)
    if not low <= value <= high:
        expected = f"from {low:g} to {high:g}"
        if high == _LARGEST_OPTION and not high < value < math.inf:
            expected = f"finite and at least {low:g}" if low > -high else "finite"
        raise ValueError(f"{name} must be {expected}; got {value}")
    return value


def flag(name: str, value: bool) -> float:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return float(value)


def four_minus(alpha: float) -> float:
    """Subtracted here, in float64, since an alpha near 4 would round to it in a kernel."""
    if number("alpha", alpha, -_LARGEST_OPTION) >= 4:
        raise ValueError(f"alpha must be below 4; got {alpha}")
    return 4.0 - float(alpha)


def check_format(fmt: str, formats: Sequence[str]) -> None:
    if fmt == "xywhr":
        raise ValueError(
            "fmt='xywhr' means different things in Ultralytics and torchvision. Pass 'cxcywha' "
            "for radians, clockwise (Ultralytics, MMRotate), or 'cxcywhr' for degrees, "
            "counter-clockwise (torchvision, detectron2); both start with the centre"
        )
    choice("fmt", fmt, formats)


def checked_spec(
    name: str, options: tuple[float, ...], fmt: str, formats: Sequence[str], reduction: str
) -> LossSpec:
    if fmt not in formats or reduction not in REDUCTIONS:
        check_format(fmt, formats)
        choice("reduction", reduction, REDUCTIONS)
    return LossSpec(name, options, fmt, False, reduction)
