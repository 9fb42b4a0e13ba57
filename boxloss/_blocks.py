"""The public face of the building blocks."""

from collections.abc import Callable

from torch import Tensor

from boxloss._checks import check_block
from boxloss._formats import unwrap
from boxloss._spec import ROTATED_FORMATS, check_format

# From the block's name, the format and the inputs.
EvaluateBlock = Callable[[str, str, tuple[Tensor, ...]], tuple[Tensor, ...]]


def prepare_block(
    name: str, fmt: str, inputs: tuple[Tensor, ...]
) -> tuple[str, tuple[Tensor, ...]]:
    check_format(fmt, ROTATED_FORMATS)
    fmt, inputs = unwrap(fmt, *inputs)
    check_block(name, inputs)
    return fmt, inputs


class Blocks:
    """`boxloss.to_gaussian` and its reference are one method of two instances."""

    def __init__(self, evaluate: EvaluateBlock) -> None:
        self._evaluate = evaluate

    def to_gaussian(self, boxes: Tensor, *, fmt: str = "cxcywha") -> tuple[Tensor, Tensor]:
        """The mean `[..., 2]` and covariance `[..., 2, 2]` of rotated boxes `[..., 5]`.

        The variances along the sides are w**2 / 4 and h**2 / 4.
        """
        mean, covariance = self._evaluate("to_gaussian", fmt, (boxes,))
        return mean, covariance

    def kalman_covariance(self, cov_a: Tensor, cov_b: Tensor) -> Tensor:
        """A - A (A + B)^-1 A for matrices `[..., 2, 2]`, whose leading dimensions broadcast."""
        return self._evaluate("kalman_covariance", ROTATED_FORMATS[0], (cov_a, cov_b))[0]
