"""`pairwise` on quadrilaterals against shapely, and on 3-D boxes against their footprints."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import shapely
import torch
from torch import Tensor

import boxloss
from benchmarks import report, timing
from benchmarks.boxes import in_format, sample


def read_scenes(folder: Path) -> list[Tensor]:
    """The corners of each file of DOTA labels, as they are written."""
    scenes = []
    for path in sorted(folder.glob("*.txt")):
        lines = map(str.split, path.read_text(encoding="utf-8-sig").splitlines())
        if rows := [list(map(float, fields[:8])) for fields in lines if len(fields) > 8]:
            scenes.append(torch.tensor(rows))
    if not scenes:
        raise SystemExit(f"{folder}: expected .txt files of DOTA labels")
    return scenes


def polygons_of(corners: Tensor) -> np.ndarray:
    polygons = shapely.polygons(corners.double().view(-1, 4, 2).numpy())
    return np.where(shapely.is_valid(polygons), polygons, shapely.convex_hull(polygons))


def shapely_pairwise(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """It intersects only the polygons whose bounds meet."""
    rows, columns = shapely.STRtree(b).query(a)
    shared = shapely.area(shapely.intersection(a[rows], b[columns]))
    matrix = np.zeros((len(a), len(b)), np.float32)
    matrix[rows, columns] = shared / (shapely.area(a)[rows] + shapely.area(b)[columns] - shared)
    return matrix


def quadrilaterals(case: str, scenes: list[Tensor], arguments: argparse.Namespace) -> timing.Row:
    """Each scene's labels against predictions that are about a pixel off."""
    noise = torch.Generator().manual_seed(0)
    sets = [(it + torch.randn(it.shape, generator=noise), it) for it in scenes]
    polygons = [tuple(map(polygons_of, both)) for both in sets]
    sets = [tuple(it.to(arguments.device) for it in both) for both in sets]
    calls = {
        timing.OURS: lambda: [boxloss.pairwise(*both, "quad_iou") for both in sets],
        "shapely, STRtree": lambda: [shapely_pairwise(*both) for both in polygons],
    }
    for ours, theirs in zip(*(call() for call in calls.values()), strict=True):
        np.testing.assert_allclose(ours.cpu(), theirs, rtol=0, atol=1e-5)
    seconds = timing.medians(calls, arguments.device, arguments.seconds)
    return timing.Row(f"quad_iou, {case}", f"{sum(map(len, scenes)):,} labels", seconds)


def cuboids(sizes: tuple[int, int], arguments: argparse.Namespace) -> timing.Row:
    flat = [sample(arguments.boxes, size, seed=size).to(arguments.device) for size in sizes]
    calls = {
        timing.OURS: partial(
            boxloss.pairwise, *(in_format(it, "center3d") for it in flat), "iou3d"
        ),
        "our rotated_iou": partial(boxloss.pairwise, *flat, "rotated_iou"),
    }
    seconds = timing.medians(calls, arguments.device, arguments.seconds)
    return timing.Row("iou3d", "{:,} x {:,}".format(*sizes), seconds)


def measure(arguments: argparse.Namespace) -> Iterator[timing.Row]:
    scenes = read_scenes(arguments.labels)
    yield quadrilaterals("every scene", scenes, arguments)
    yield quadrilaterals("the largest scene", [max(scenes, key=len)], arguments)
    for sizes in ((20_000, 100), (100, 20_000)):
        yield cuboids(sizes, arguments)


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("labels", type=Path, help="a folder of DOTA label files")
    arguments = parser.parse_args()
    report.write(measure(arguments), arguments)
