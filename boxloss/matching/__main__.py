"""Finds a template in a scene, and prints the match as JSON: null if there is none."""

import argparse
import dataclasses
import json
from pathlib import Path

from PIL import Image, ImageDraw

from boxloss.matching._detectors import DETR
from boxloss.matching._images import read_pair
from boxloss.matching._matcher import BACKBONE, EMBEDDER, THRESHOLD, Matcher, check_threshold
from boxloss.matching._search import Match


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m boxloss.matching", description=__doc__)
    parser.add_argument("template", type=Path)
    parser.add_argument("scene", type=Path)
    parser.add_argument(
        "--threshold", type=float, default=THRESHOLD, help="0 to 1 (default: %(default)s)"
    )
    parser.add_argument("--draw", type=Path, help="an image to write: the scene with the box")
    parser.add_argument("--device", default="cpu")
    model = "a name on the model hub, or a folder (default: %(default)s)"
    parser.add_argument("--detector", default=DETR, help=f'"none", {model}')
    parser.add_argument("--backbone", default=BACKBONE, help=model)
    parser.add_argument("--embedder", default=EMBEDDER, help=model)
    return parser


def _draw(scene: Image.Image, match: Match | None, path: Path) -> None:
    if match:
        ImageDraw.Draw(scene).rectangle(match.box, outline="lime", width=2 + max(scene.size) // 800)
    try:
        scene.save(path)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot write {path}: {error}") from error


def main(argv: list[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        # Before the models, which take seconds to load.
        check_threshold(arguments.threshold)
        template, scene = read_pair(arguments.template, arguments.scene)
        matcher = Matcher(
            None if arguments.detector == "none" else arguments.detector,
            backbone=arguments.backbone,
            embedder=arguments.embedder,
            device=arguments.device,
        )
        match = matcher.match(template, scene, arguments.threshold)
        print(json.dumps(match and dataclasses.asdict(match) | {"parts": match.parts._asdict()}))
        if arguments.draw:
            _draw(scene, match, arguments.draw)
    except (OSError, ValueError) as error:
        raise SystemExit(f"boxloss.matching: {error}") from error


if __name__ == "__main__":
    main()
