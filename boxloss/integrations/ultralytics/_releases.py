"""What older releases of Ultralytics cannot do. Importing this refuses those that are too old."""

import functools
import os
import re
from typing import Any

import ultralytics

_OLDEST, _OLDEST_FOR_SEVERAL_GPUS = "8.3.196", "8.4.140"


def _is_before(release: str) -> bool:
    installed, wanted = (
        [*map(int, re.findall(r"\d+", text))] for text in (ultralytics.__version__, release)
    )
    return installed < wanted


if _is_before(_OLDEST):
    raise ImportError(
        f"boxloss needs Ultralytics {_OLDEST} or later; got {ultralytics.__version__}. "
        "Run `pip install -U ultralytics`"
    )


def _train_in_this_process(model: Any, trainer: Any = None, **settings: Any) -> Any:
    def checked_trainer(**arguments: Any) -> Any:
        made = (trainer or model._smart_load("trainer"))(**arguments)
        # Only the trainer knows its devices: they may come from a file, or from a checkpoint.
        if len(re.findall(r"\d+", str(made.args.device))) > 1 and "LOCAL_RANK" not in os.environ:
            raise RuntimeError(
                f"on several GPUs, Ultralytics {ultralytics.__version__} trains in new processes, "
                f"which would not use boxloss. Upgrade it to {_OLDEST_FOR_SEVERAL_GPUS} or later, "
                "or start this script with torchrun"
            )
        return made

    return type(model).train(model, checked_trainer, **settings)


def refuse_workers_without_callbacks(model: Any) -> None:
    """Makes `model.train` raise where it would start workers that lack the model's callbacks."""
    if _is_before(_OLDEST_FOR_SEVERAL_GPUS):
        model.train = functools.partial(_train_in_this_process, model)
