"""The box loss that a `--loss` such as "kfiou,transform=exp" names."""

import ast
import contextlib

import torch
from torch import Tensor

import boxloss
from boxloss.autograd import loss_spec
from examples.detector.data import enclosing
from examples.detector.model import decode, encode
from examples.fit_boxes import LOSSES

SMOOTH_L1 = "smooth_l1"  # on all five encoded offsets


class BoxLoss:
    """Beside a loss's own options, `center=encoded` gives the MKIoU paper's centre term."""

    def __init__(self, text: str) -> None:
        self.name, *settings = text.split(",")
        self.options = {}
        for key, _, value in (setting.partition("=") for setting in settings):
            with contextlib.suppress(ValueError, SyntaxError):
                value = ast.literal_eval(value)
            self.options[key] = value
        self.encoded_columns, self.rotated = 5, True
        if text == SMOOTH_L1:
            return
        self.encoded_columns = 0
        try:
            if self.name not in LOSSES:
                raise ValueError(f"the loss must be one of {', '.join((*LOSSES, SMOOTH_L1))}")
            if self.options.keys() & {"fmt", "reduction", "weight", "avg_factor"}:
                raise ValueError("the detector sets fmt, reduction, weight and avg_factor itself")
            if self.options.get("center") == "encoded":
                if self.name not in ("mkiou", "kfiou"):
                    raise ValueError("only mkiou and kfiou have a centre term to replace")
                del self.options["center"]
                self.encoded_columns, self.options["center_weight"] = 2, 0
            self.rotated = loss_spec(self.name, **self.options).fmt == "cxcywha"
        except (TypeError, ValueError) as error:
            raise SystemExit(f"--loss {text}: {error}") from error

    def labels(self, boxes: Tensor) -> Tensor:
        """What this loss is trained and judged on."""
        return boxes if self.rotated else enclosing(boxes)

    def boxes(self, offsets: Tensor, cells: Tensor, anchor: float) -> Tensor:
        return decode(offsets * offsets.new_tensor([1, 1, 1, 1, self.rotated]), cells, anchor)

    def __call__(
        self, offsets: Tensor, cells: Tensor, anchor: float, labels: Tensor, weight: Tensor
    ) -> Tensor:
        """The weighted mean over the positive cells."""
        target, total = self.labels(labels), weight.sum().clamp(min=1)
        errors = (offsets - encode(target, cells, anchor))[:, : self.encoded_columns]
        smooth = torch.nn.functional.smooth_l1_loss(
            errors, 0 * errors.detach(), reduction="none", beta=1 / 9
        )
        loss = smooth.sum(1) @ weight / total
        if self.name == SMOOTH_L1:
            return loss
        pred = self.boxes(offsets, cells, anchor)
        fmt, columns = ("cxcywha", 5) if self.rotated else ("cxcywh", 4)
        return loss + getattr(boxloss, self.name)(
            pred[:, :columns],
            target[:, :columns],
            fmt=fmt,
            weight=weight,
            avg_factor=total,
            **self.options,
        )
