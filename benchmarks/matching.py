"""Scores `boxloss.matching` on pairs of frames: the ablation, false matches and the time.

DATA/pairs.csv has the columns template_image, tx, ty, tw, th, scene_image, x, y, w, h. An image's
name has its sequence as the third of its fields: pair0001_frm1_bolt_0032.jpg.
"""

import argparse
import csv
import itertools
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image, ImageStat
from torch import Tensor
from tqdm import tqdm

import boxloss
from benchmarks import report
from boxloss.matching import Match, Matcher, Parts
from boxloss.matching._detectors import WIDEN
from boxloss.matching._matcher import THRESHOLD
from boxloss.matching._search import Search

# In the order of the paper's Table 2, with our own test last.
ABLATION = ("similarity", "cooccurrence", "shape_recall", "correlation")
# What cross-validation may choose from.
WEIGHT_GRID = torch.tensor(
    list(itertools.product((0.2, 0.3, 0.4, 0.6), (0, 0.05, 0.1), (0.05, 0.1, 0.15, 0.25), [0.4]))
)


class Pair(NamedTuple):
    template: Image.Image
    scene: Image.Image
    truth: Tensor
    sequence: str

    def iou(self, boxes: Tensor | tuple[float, ...]) -> Tensor:
        inside = torch.as_tensor(boxes).clamp(min=0).minimum(torch.tensor(self.scene.size * 2))
        return boxloss.overlap(inside, self.truth, "iou")


def read_pair(folder: Path, row: dict[str, str]) -> Pair:
    def image_and_box(column: str, prefix: str) -> tuple[Image.Image, Tensor]:
        x, y, w, h = (float(row[prefix + name]) for name in "xywh")
        return Image.open(folder / row[column]).convert("RGB"), torch.tensor([x, y, x + w, y + h])

    frame, box = image_and_box("template_image", "t")
    sequence = Path(row["scene_image"]).name.split("_")[2].lower().rstrip("0123456789")
    return Pair(frame.crop(box.tolist()), *image_and_box("scene_image", ""), sequence)


def ablation(pair: Pair, search: Search, weights: Parts) -> dict[str, list[float]]:
    """The IoU without and with relocation."""
    found = {}
    for count, test in enumerate(ABLATION, 1):
        used = weights._replace(**dict.fromkeys(ABLATION[count:], 0.0))
        found[f"+ `{test}`"] = [float(pair.iou(search.best(used, w).box)) for w in (None, WIDEN)]
    ious, scores = pair.iou(search.boxes), search.parts @ torch.tensor(weights)
    for source, rows in (
        ("all tests, DETR's candidates alone", slice(search.detected)),
        ("all tests, the peaks alone", slice(search.detected, None)),
    ):
        found[source] = [float(ious[rows][scores[rows].argmax()]) if len(ious[rows]) else 0]
    found["the best candidate, chosen with the label"] = [float(ious.max())]
    return found


def cross_validated(pairs: list[Pair], ious: Tensor) -> float:
    """Each sequence with the weights that are best on the others. `ious` is `[pair, weights]`."""
    scores = []
    for pair, own in zip(pairs, ious, strict=True):
        others = torch.tensor([other.sequence != pair.sequence for other in pairs])
        scores.append(float(own[ious[others].mean(0).argmax()]))
    return statistics.mean(scores)


def without_target(pairs: list[Pair], index: int) -> dict[str, Image.Image]:
    pair, turn = pairs[index], (index + len(pairs) // 2) % len(pairs)
    unrelated = next(
        other.scene
        for other in pairs[turn:] + pairs[:turn]
        if other.sequence != pair.sequence
        and other.scene.width >= pair.template.width
        and other.scene.height >= pair.template.height
    )
    covered, grey = pair.scene.copy(), tuple(ImageStat.Stat(pair.scene).median)
    covered.paste(grey, tuple(pair.truth.round().int().tolist()))
    return {"another sequence's scene": unrelated, "the scene, target painted over": covered}


def threshold_table(
    pairs: list[Pair], matches: list[Match], absent: list[dict[str, float]]
) -> list[str]:
    lines = [f"| threshold | found, IoU ≥ 0.5 | {' | '.join(absent[0])} |", "|--:" * 4 + "|"]
    for threshold in (0, THRESHOLD - 0.05, THRESHOLD, THRESHOLD + 0.05, THRESHOLD + 0.1):
        found = [
            match.score >= threshold and pair.iou(match.box) >= 0.5
            for pair, match in zip(pairs, matches, strict=True)
        ]
        false = ([scores[kind] >= threshold for scores in absent] for kind in absent[0])
        shares = (f"{sum(map(bool, flags)) / len(pairs):.0%}" for flags in (found, *false))
        lines.append(f"| {threshold:.2f} | {' | '.join(shares)} |")
    return lines


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder, matcher = parser.parse_args().data, Matcher()
    with open(folder / "pairs.csv", newline="", encoding="utf-8-sig") as file:
        pairs = [read_pair(folder, row) for row in csv.DictReader(file)]

    matches, seconds, ablations, by_weights, absent = [], [], [], [], []
    for index, pair in enumerate(tqdm(pairs)):
        start = time.perf_counter()
        matches.append(matcher.match(pair.template, pair.scene, threshold=0))
        seconds.append(time.perf_counter() - start)
        search = matcher._search(pair.template, pair.scene)
        ablations.append(ablation(pair, search, matcher.weights))
        by_weights.append(pair.iou(search.boxes)[(search.parts @ WEIGHT_GRID.T).argmax(0)])
        scenes = without_target(pairs, index).items()
        absent.append({kind: matcher.match(pair.template, s, 0).score for kind, s in scenes})

    ious = [float(pair.iou(match.box)) for pair, match in zip(pairs, matches, strict=True)]
    error = statistics.stdev(ious) / len(ious) ** 0.5
    print(report.hardware("cpu"))
    print(f"Mean IoU {statistics.mean(ious):.3f} ± {error:.3f} on {len(pairs)} pairs")
    print(f"{statistics.mean(seconds):.2f} s a pair, and at most {max(seconds):.2f} s")
    print(f"Cross-validated, no relocation: {cross_validated(pairs, torch.stack(by_weights)):.3f}")
    print("\n| | without relocation | with it |\n|---|--:|--:|")
    for name in ablations[0]:
        means = torch.tensor([found[name] for found in ablations]).mean(0)
        print(f"| {name} | {' | '.join(f'{mean:.3f}' for mean in means)} |")
    print("", *threshold_table(pairs, matches, absent), sep="\n")


if __name__ == "__main__":
    main()
