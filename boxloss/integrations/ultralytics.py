"""Trains an Ultralytics YOLO model with a loss of ours: `use_loss(model, "mkiou")`."""

import copyreg
import functools
from typing import Any, SupportsIndex

from torch import Tensor, nn

# First, since it names the cause where the imports below would fail.
from boxloss.integrations._ultralytics_releases import refuse_workers_without_callbacks

# isort: split
from ultralytics.nn.tasks import RTDETRDetectionModel
from ultralytics.utils.loss import RotatedBboxLoss
from ultralytics.utils.torch_utils import unwrap_model

import boxloss
from boxloss._core.kinds import ALIGNED, KIND_OF, ROTATED
from boxloss.autograd import loss_spec

_AXIS_ALIGNED_TASKS = ("detect", "segment", "pose")


class _BoxTerm(nn.Module):
    """Their box criterion, with our loss in place of its first result. The second is DFL."""

    def __init__(self, theirs: nn.Module, name: str, options: dict[str, Any]) -> None:
        super().__init__()
        self.theirs, self.name, self.options = theirs, name, options
        if name == "probiou":
            self.options = {"min_variance": getattr(theirs, "floor", 0.0), **options}

    def forward(self, *arguments: Any) -> tuple[Tensor, ...]:
        _, pred, _, target, scores, scores_sum, positive, *_ = arguments
        weight = scores[positive].sum(-1)
        loss = getattr(boxloss, self.name)(
            pred[positive], target[positive], weight=weight, avg_factor=scores_sum, **self.options
        )
        return loss, *self.theirs(*arguments)[1:]

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Saved or copied, this is theirs again, so a checkpoint never needs boxloss."""
        return copyreg._reconstructor, (type(self.theirs), object, None), vars(self.theirs)  # type: ignore[attr-defined]


def _check(task: str, name: str, options: dict[str, Any]) -> None:
    if fixed := {"fmt", "reduction"} & options.keys():
        raise TypeError(f"the trainer decides {' and '.join(sorted(fixed))}; leave it out")
    kind = KIND_OF[loss_spec(name, **options).fmt]
    if kind not in (ALIGNED, ROTATED):
        raise ValueError(f"{name} takes {kind.name} boxes, which no YOLO model predicts")
    tasks = ("obb",) if kind is ROTATED else _AXIS_ALIGNED_TASKS
    if task not in tasks:
        raise ValueError(f"{name} needs a model whose task is {' or '.join(tasks)}; got {task}")


def install(network: nn.Module, name: str, **options: Any) -> None:
    """Changes the criterion of a network that is ready to train, for loops of your own."""
    model: Any = unwrap_model(network)
    if getattr(model, "criterion", None) is None:
        model.criterion = model.init_criterion()
    # An end-to-end model has one criterion for each of its two heads.
    parts = [model.criterion, *vars(model.criterion).values()]
    parts = [part for part in parts if hasattr(part, "bbox_loss")]
    if not parts:
        raise TypeError(f"expected a YOLO criterion; got {type(model.criterion).__name__}")
    for part in parts:
        theirs = part.bbox_loss.theirs if isinstance(part.bbox_loss, _BoxTerm) else part.bbox_loss
        _check("obb" if isinstance(theirs, RotatedBboxLoss) else "detect", name, options)
        part.bbox_loss = _BoxTerm(theirs, name, options)


def _install_in_trainer(name: str, options: dict[str, Any], trainer: Any) -> None:
    install(trainer.model, name, **options)
    if trainer.ema:  # the validation loss comes from this copy
        install(trainer.ema.ema, name, **options)


def _refuse_tuning(*arguments: Any, **settings: Any) -> None:
    raise RuntimeError(
        "model.tune() trains in new processes, which would use Ultralytics' own loss; "
        "search with a loop over use_loss and model.train instead"
    )


def use_loss(model: Any, name: str, **options: Any) -> None:
    """Makes `model.train` use the loss `name`: rotated for YOLO-OBB, else axis-aligned.

    `options` are the loss's own. Their `box` gain still weighs it, and their other terms stay.
    """
    if isinstance(model.model, RTDETRDetectionModel):
        raise TypeError("expected a YOLO model; got RT-DETR, whose loss boxloss cannot replace")
    _check(model.task, name, options)
    # The trainer builds its own network, and may build it again, so this waits for each epoch.
    model.add_callback(
        "on_train_epoch_start", functools.partial(_install_in_trainer, name, options)
    )
    model.tune = _refuse_tuning
    refuse_workers_without_callbacks(model)
