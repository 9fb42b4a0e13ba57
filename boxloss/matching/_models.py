"""Loads the pretrained networks, by their names on the model hub or from folders."""

import os
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
import transformers
from torch import Tensor, nn

Source = str | os.PathLike[str]
Device = str | torch.device

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, which all three use
_FILES = ["config.json", "model.safetensors"]


def _folder(source: Source) -> str:
    """The hub's client fails at once here, where the loaders would retry for minutes."""
    folder = Path(source)
    if not folder.is_dir():
        try:
            folder = Path(huggingface_hub.snapshot_download(str(source), allow_patterns=_FILES))
        except Exception as error:  # the client's errors share no base
            raise OSError(
                f"cannot get the model {source}: it is not a folder, not cached, and the model "
                f"hub did not supply it ({str(error).strip().splitlines()[0]})"
            ) from error
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise OSError(f"the model {source} lacks {' and '.join(missing)}")
    return str(folder)


class Network:
    """A frozen model that takes images from 0 to 1 on any device."""

    def __init__(self, model: nn.Module, device: Device) -> None:
        self.model: Any = model.eval().requires_grad_(False).to(device, torch.float32)
        self.device = device

    def __call__(self, images: Tensor) -> Any:
        images = images.to(self.device)
        mean, std = (images.new_tensor(values)[:, None, None] for values in (_MEAN, _STD))
        images = ((images - mean) / std).contiguous(memory_format=torch.channels_last)
        return self.model(images)


def load_backbone(source: Source, device: Device) -> Network:
    """A timm network that returns its features at strides 4, 8 and 16."""
    model: Any = timm.create_model(
        f"local-dir:{_folder(source)}", pretrained=True, features_only=True, out_indices=(1, 2, 3)
    )
    if (strides := model.feature_info.reduction()) != [4, 8, 16]:
        raise ValueError(f"{source}: expected features at strides 4, 8 and 16; got {strides}")
    return Network(model.to(memory_format=torch.channels_last), device)


def load_embedder(source: Source, device: Device) -> Network:
    """DINOv2 without its last quarter, whose features tell classes apart but not their members."""
    model = transformers.Dinov2Model.from_pretrained(_folder(source))
    del model.encoder.layer[3 * len(model.encoder.layer) // 4 :]
    return Network(model, device)


def load_detr(source: Source, device: Device) -> Network:
    return Network(transformers.DetrForObjectDetection.from_pretrained(_folder(source)), device)
