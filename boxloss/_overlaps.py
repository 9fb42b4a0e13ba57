"""The public face of the overlaps."""

from collections.abc import Callable
from numbers import Integral

from torch import SymInt, Tensor

from boxloss._checks import check_box_sets
from boxloss._formats import unwrap
from boxloss._losses import Evaluate
from boxloss._spec import (
    ALIGNED_FORMATS,
    ROTATED_FORMATS,
    LossSpec,
    check_format,
    choice,
    four_minus,
    number,
)

ROTATED_METRICS = ("rotated_iou", "rotated_coverage", "probiou")
ALIGNED_METRICS = ("iou", "giou", "diou", "ciou", "coverage")
PAIRWISE_METRICS = ROTATED_METRICS + ALIGNED_METRICS
METRICS = (*PAIRWISE_METRICS, "mkiou", "kfiou")

_NO_TERM = (0.0, 0.0)  # the options of a centre or angle term that is switched off

# Without k the result is (matrix,), and with it (values, indices).
EvaluateMatrix = Callable[[LossSpec, Tensor, Tensor, int | None], tuple[Tensor, ...]]


def _metric_spec(
    metric: str, fmt: str | None, min_variance: float | None, alpha: float | None = None
) -> LossSpec:
    formats = ALIGNED_FORMATS if metric in ALIGNED_METRICS else ROTATED_FORMATS
    fmt = formats[0] if fmt is None else fmt
    check_format(fmt, formats)
    if alpha is not None and metric != "mkiou":
        raise ValueError(f"alpha belongs to metric 'mkiou'; got it with {metric!r}")
    if min_variance is not None and metric != "probiou":
        raise ValueError(f"min_variance belongs to metric 'probiou'; got it with {metric!r}")

    options: tuple[float, ...] = ()
    if metric == "mkiou":
        options = (four_minus(3.0 if alpha is None else alpha), *_NO_TERM, *_NO_TERM)
    elif metric == "kfiou":
        options = (0.0, *_NO_TERM, *_NO_TERM)
    elif metric == "probiou":
        options = (0.0 if min_variance is None else number("min_variance", min_variance), *_NO_TERM)
    elif metric == "rotated_iou":
        options = (0.0,)
    return LossSpec(metric, options, fmt, True, "none")


class Overlaps:
    """`boxloss.overlap` and `boxloss.reference.overlap` are one method of two instances."""

    def __init__(self, evaluate: Evaluate[Tensor], evaluate_matrix: EvaluateMatrix) -> None:
        self._evaluate = evaluate
        self._evaluate_matrix = evaluate_matrix

    def overlap(
        self,
        a: Tensor,
        b: Tensor,
        metric: str,
        *,
        fmt: str | None = None,
        alpha: float | None = None,
        min_variance: float | None = None,
    ) -> Tensor:
        """The similarity of aligned pairs, whose leading dimensions broadcast. Differentiable.

        `metric` is one of `pairwise`'s, or "mkiou" (with `alpha`) or "kfiou". `fmt` defaults to
        "cxcywha" for a rotated metric and "xyxy" for an axis-aligned one.
        """
        choice("metric", metric, METRICS)
        return self._evaluate(_metric_spec(metric, fmt, min_variance, alpha), a, b, None, None)

    def pairwise(
        self,
        a: Tensor,
        b: Tensor,
        metric: str,
        *,
        fmt: str | None = None,
        min_variance: float | None = None,
    ) -> Tensor:
        """The similarities `[..., N, M]` of boxes `[..., N, K]` and `[..., M, K]`. No gradient.

        `metric` is "rotated_iou", "rotated_coverage", "probiou" (with `min_variance`), "iou",
        "giou", "diou", "ciou" or "coverage". A box with a side <= 0 gets the lowest value.
        """
        return self._matrix(a, b, metric, fmt, min_variance, None)[0]

    def top_overlaps(
        self,
        a: Tensor,
        b: Tensor,
        metric: str,
        k: int = 1,
        *,
        fmt: str | None = None,
        min_variance: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The `k` best of each row of `pairwise`, as `(values, indices)`, without the matrix.

        Best first, ties to the lower index, NaN last.
        """
        if isinstance(k, bool) or not isinstance(k, (Integral, SymInt)):
            raise TypeError(f"k must be an integer; got {type(k).__name__}")
        values, indices = self._matrix(a, b, metric, fmt, min_variance, k)
        return values, indices

    def _matrix(
        self,
        a: Tensor,
        b: Tensor,
        metric: str,
        fmt: str | None,
        min_variance: float | None,
        k: int | None,
    ) -> tuple[Tensor, ...]:
        choice("metric", metric, PAIRWISE_METRICS)
        spec = _metric_spec(metric, fmt, min_variance)
        fmt, (a, b) = unwrap(spec.fmt, a, b)
        batch = check_box_sets(fmt, a, b)
        if k is not None and not 0 <= k <= b.shape[-2]:
            raise ValueError(f"k must be from 0 to the {b.shape[-2]} boxes of b; got {k}")
        a, b = (boxes.detach().expand(*batch, -1, -1) for boxes in (a, b))
        return self._evaluate_matrix(LossSpec(metric, spec.options, fmt, True, "none"), a, b, k)
