"""Trains the example detector with each loss on planes and on ships, and prints the table."""

import argparse
import json
import statistics
from pathlib import Path

from examples.detector.__main__ import main as detector

EXP, AXIS_ALIGNED = "kfiou,transform=exp", ["iou", "giou", "ciou", "coiou"]
SHIPS = "mkiou,alpha=2.5"
# The losses that every seed trains, and those that only the first does.
STUDY = {
    "planes": (
        ["kfiou", EXP, "mkiou", "mkiou,center=encoded"],
        [
            *("smooth_l1", "mkiou,ga_weight=0", "rotated_iou"),
            *("gwd", "gwd,ga_weight=0.3", "kld", "kld,ga_weight=0.3", *AXIS_ALIGNED),
        ],
    ),
    "ships": (
        ["kfiou", EXP, SHIPS, f"{SHIPS},center=encoded"],
        ["smooth_l1", f"{SHIPS},ga_weight=0", "rotated_iou"],
    ),
}


def table(runs: list[dict[str, dict[str, float]]]) -> str:
    """The mean over the seeds, and their standard deviation."""
    metrics = list(next(iter(runs[0].values())))
    lines = [["`--loss`", "seeds", *metrics], ["---", *["--:"] * (1 + len(metrics))]]
    for loss in dict.fromkeys(loss for run in runs for loss in run):
        seeds = [run[loss] for run in runs if loss in run]
        cells = []
        for values in ([seed[metric] for seed in seeds] for metric in metrics):
            spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
            cells.append(f"{statistics.mean(values):.1f}{spread}")
        lines.append([f"`{loss}`", str(len(seeds)), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds planes/ and ships/")
    parser.add_argument("--sets", nargs="+", default=list(STUDY), choices=STUDY)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/study"), help="finished runs are kept"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace runs that are unfinished or out of date"
    )
    arguments = parser.parse_args()
    for name in arguments.sets:
        runs = []
        for seed in arguments.seeds:
            out = arguments.out / f"{name}-{arguments.steps}-steps-seed-{seed}"
            losses = STUDY[name][0] + (STUDY[name][1] if seed == 0 else [])
            saved = out / "results.json"
            if not saved.exists() or list(json.loads(saved.read_text())) != losses:
                settings = [f"--steps={arguments.steps}", f"--seed={seed}", f"--out={out}"]
                settings += ["--overwrite"] * arguments.overwrite
                detector(["train", str(arguments.data / name), *settings, "--loss", *losses])
            runs.append(json.loads(saved.read_text()))
        print(f"\n{name}\n\n{table(runs)}")


if __name__ == "__main__":
    main()
