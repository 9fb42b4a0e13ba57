"""The same calls as `boxloss`, in plain PyTorch: the standard that the kernels are tested against.

It works in float64 on the CPU and on CUDA, and rounds the result once.
"""

from boxloss._blocks import Blocks
from boxloss._losses import Losses
from boxloss._overlaps import Overlaps
from boxloss.formats import convert as convert
from boxloss.reference._blocks import block
from boxloss.reference._matrix import matrix
from boxloss.reference._rules import pairs

_losses = Losses(pairs)
mkiou = _losses.mkiou
gaussian_angle = _losses.gaussian_angle
kfiou = _losses.kfiou
gwd = _losses.gwd
kld = _losses.kld
probiou = _losses.probiou
rotated_iou = _losses.rotated_iou
coiou = _losses.coiou
iou = _losses.iou
giou = _losses.giou
diou = _losses.diou
ciou = _losses.ciou

_overlaps = Overlaps(pairs, matrix)
overlap = _overlaps.overlap
pairwise = _overlaps.pairwise
top_overlaps = _overlaps.top_overlaps

_building_blocks = Blocks(block)
to_gaussian = _building_blocks.to_gaussian
kalman_covariance = _building_blocks.kalman_covariance
