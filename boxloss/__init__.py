"""Fused bounding-box losses and overlaps for PyTorch."""

import pkgutil

# In a checkout, this folder shadows the installed package; the compiled module is found there.
__path__ = pkgutil.extend_path(__path__, __name__)

from boxloss import _dispatch, autograd, nn, reference
from boxloss._blocks import Blocks
from boxloss._losses import Losses
from boxloss._overlaps import Overlaps
from boxloss.formats import convert

__version__ = "0.1.0"

_fused_losses = Losses(_dispatch.pairs)
mkiou = _fused_losses.mkiou
gaussian_angle = _fused_losses.gaussian_angle
kfiou = _fused_losses.kfiou
gwd = _fused_losses.gwd
kld = _fused_losses.kld
probiou = _fused_losses.probiou
rotated_iou = _fused_losses.rotated_iou
coiou = _fused_losses.coiou
iou = _fused_losses.iou
giou = _fused_losses.giou
diou = _fused_losses.diou
ciou = _fused_losses.ciou

_fused_overlaps = Overlaps(_dispatch.pairs, _dispatch.matrix)
overlap = _fused_overlaps.overlap
pairwise = _fused_overlaps.pairwise
top_overlaps = _fused_overlaps.top_overlaps

_building_blocks = Blocks(_dispatch.block)
to_gaussian = _building_blocks.to_gaussian
kalman_covariance = _building_blocks.kalman_covariance

__all__ = [
    "autograd",
    "ciou",
    "coiou",
    "convert",
    "diou",
    "gaussian_angle",
    "giou",
    "gwd",
    "iou",
    "kalman_covariance",
    "kfiou",
    "kld",
    "mkiou",
    "nn",
    "overlap",
    "pairwise",
    "probiou",
    "reference",
    "rotated_iou",
    "to_gaussian",
    "top_overlaps",
]
