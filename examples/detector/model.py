"""A frozen backbone under dense branches: one for the scores, and one for each box loss.

The branches share no weights. So all losses see the same crops and are ranked by the same
scores, and since Adam ignores a gradient's scale, no loss needs a weight.
"""

import copy

import timm
import torch
from torch import Tensor, nn

STRIDE = 8


def _layer(inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Branch(nn.Module):
    def __init__(self, fine: int, coarse: int, width: int, outputs: int, bias: float) -> None:
        super().__init__()
        self.fine = _layer(fine, width, 1)
        self.coarse = nn.Sequential(
            _layer(coarse, width, 1),
            _layer(width, width),
            _layer(width, width),
            nn.Upsample(scale_factor=2),
        )
        last = nn.Conv2d(width, outputs, 1)
        nn.init.normal_(last.weight, std=0.01)
        nn.init.constant_(last.bias, bias)
        self.tower = nn.Sequential(_layer(width, width), _layer(width, width), last)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """`[batch, rows, columns, outputs]`."""
        return self.tower(self.fine(fine) + self.coarse(coarse)).permute(0, 2, 3, 1)


class Detector(nn.Module):
    """Each cell predicts offsets from an unturned square whose side is `anchor`."""

    def __init__(
        self,
        backbone: str,
        names: list[str],
        losses: list[str],
        anchor: float,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.settings = {"backbone": backbone, "names": names, "losses": losses, "anchor": anchor}
        self.names, self.losses, self.anchor = names, losses, anchor
        try:
            self.backbone = timm.create_model(
                backbone.removeprefix("timm/"),
                pretrained,
                features_only=True,
                out_indices=(1, 2, 3),
            ).requires_grad_(False)
        except (RuntimeError, OSError) as error:
            raise SystemExit(f"cannot load the backbone {backbone}: {error}") from error
        if (strides := self.backbone.feature_info.reduction()) != [4, 8, 16]:
            raise SystemExit(f"{backbone}: expected features at strides 4, 8 and 16; got {strides}")
        for name in ("mean", "std"):
            self.register_buffer(
                name, torch.tensor(self.backbone.pretrained_cfg[name]).view(3, 1, 1)
            )
        finest, fine, coarse = self.backbone.feature_info.channels()
        self.scores = Branch(finest + fine, coarse, 48, len(names), bias=-4)
        boxes = Branch(finest + fine, coarse, 64, 5, bias=0)
        self.boxes = nn.ModuleList(copy.deepcopy(boxes) for _ in losses)

    def forward(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The score logits and each loss's offsets, from images whose sides are multiples of 16."""
        images = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        finest, fine, coarse = self.backbone.eval()(images)
        fine = torch.cat((nn.functional.avg_pool2d(finest, 2), fine), 1)
        return self.scores(fine, coarse), [branch(fine, coarse) for branch in self.boxes]


def cell_centres(logits: Tensor) -> Tensor:
    """`[rows, columns, 2]`, as x and y in pixels."""
    y, x = (torch.arange(count, device=logits.device) for count in logits.shape[-3:-1])
    return (torch.stack(torch.meshgrid(x, y, indexing="xy"), -1) + 0.5) * STRIDE


def decode(offsets: Tensor, cells: Tensor, anchor: float) -> Tensor:
    centre, size, angle = offsets.split(2, -1)
    return torch.cat((cells + centre * anchor, size.clamp(max=5).exp() * anchor, angle), -1)


def encode(boxes: Tensor, cells: Tensor, anchor: float) -> Tensor:
    """With the sides exchanged where that brings the angle within an eighth of a turn."""
    centre, size, angle = boxes.split(2, -1)
    quarters = (angle / (torch.pi / 2)).round()
    size = torch.where(quarters % 2 == 1, size.flip(-1), size)
    return torch.cat(
        ((centre - cells) / anchor, (size / anchor).log(), angle - quarters * torch.pi / 2), -1
    )
