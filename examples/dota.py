"""Reads a folder in DOTA format: `images/NAME.*` beside `labelTxt/NAME.txt`."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_HEADER = re.compile(r"[A-Za-z_ ]+:|#")  # such as "gsd:0.15"

_FRACTION = re.compile(r"-?\d*\.\d+(e-?\d+)?")


class Label(NamedTuple):
    box: tuple[float, ...]  # "cxcywha": the smallest rectangle around the four corners
    name: str
    difficult: bool


def _parse(fields: list[str]) -> Label:
    if len(fields) not in (9, 10) or not "".join(fields[9:] or "0").isdigit():
        raise ValueError
    if _FRACTION.fullmatch(fields[8]):  # a coordinate, as in YOLO's labels, whose class comes first
        raise ValueError
    corners = np.array(fields[:8], np.float32).reshape(4, 2)
    if not np.isfinite(corners).all():
        raise ValueError
    (x, y), (w, h), degrees = cv2.minAreaRect(corners)
    return Label((x, y, w, h, math.radians(degrees)), fields[8], int(*fields[9:]) != 0)


def read_labels(path: Path) -> list[Label]:
    """The labels that have an area."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except FileNotFoundError:
        raise SystemExit(
            f"{path} is missing; an image without objects needs an empty one"
        ) from None
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"{path}: cannot read it as UTF-8 text: {error}") from error
    labels = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or _HEADER.match(line):
            continue
        try:
            labels.append(_parse(line.split()))
        except ValueError:
            expected = "x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]"
            raise SystemExit(f"{path}, line {number}: expected {expected}; got {line!r}") from None
    return [label for label in labels if min(label.box[2:4]) > 0]


def read_folder(folder: Path) -> dict[Path, list[Label]]:
    """Each image's labels."""
    images = sorted(p for p in folder.glob("images/[!.]*") if p.suffix.lower() in IMAGE_SUFFIXES)
    if not images:
        raise SystemExit(f"{folder}: expected images in images/, and their labels in labelTxt/")
    return {image: read_labels(folder / "labelTxt" / f"{image.stem}.txt") for image in images}


def corners_of(box: tuple[float, ...]) -> np.ndarray:
    return cv2.boxPoints((box[:2], box[2:4], math.degrees(box[4])))
