"""The building blocks of the Gaussian losses."""

from torch import Tensor

from boxloss._core.declaring import public
from boxloss._core.spec import gaussian_spec
from boxloss._runtime.blocks import KALMAN, KALMAN_SPEC, TO_GAUSSIAN
from boxloss._runtime.router import run


@public
def to_gaussian(boxes: Tensor, *, fmt: str = "cxcywha") -> tuple[Tensor, Tensor]:
    """Returns the mean `[..., 2]` and the covariance `[..., 2, 2]` of rotated boxes.

    The variances along the sides are w**2 / 4 and h**2 / 4. Both results are differentiable.

    Args:
        boxes: `[..., 5]`.
        fmt: "cxcywha" is centre x, centre y, width, height, and the angle in clockwise radians.
            "cxcywhr" has the angle in degrees, counter-clockwise. "xyxyxyxy" is four corners.

    Example:
        >>> mean, covariance = boxloss.to_gaussian(torch.tensor([1.0, 2.0, 8.0, 4.0, 0.0]))
        >>> mean.tolist(), covariance.tolist()
        ([1.0, 2.0], [[16.0, 0.0], [0.0, 4.0]])
    """
    mean, covariance = run(TO_GAUSSIAN, gaussian_spec(fmt), boxes)
    return mean, covariance


@public
def kalman_covariance(cov_a: Tensor, cov_b: Tensor) -> Tensor:
    """Returns A - A (A + B)^-1 A, the covariance of the product of two Gaussians.

    It is differentiable, and stays finite where A + B is singular.

    Args:
        cov_a: The matrices A, `[..., 2, 2]`, which need not be symmetric.
        cov_b: The matrices B. The leading dimensions of the two broadcast.

    Example:
        >>> boxloss.kalman_covariance(torch.eye(2), 3 * torch.eye(2)).tolist()
        [[0.75, 0.0], [0.0, 0.75]]
    """
    return run(KALMAN, KALMAN_SPEC, cov_a, cov_b)[0]
