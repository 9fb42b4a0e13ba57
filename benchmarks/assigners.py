"""`pairwise` and `top_overlaps` at the sizes of label assignment."""

import functools

import boxloss
from benchmarks import peers, timing
from benchmarks.boxes import in_format, sample


def main() -> None:
    arguments = timing.parser(__doc__).parse_args()
    device, rows = arguments.device, []

    def box_sets(sizes: tuple[int, int], fmt: str) -> list:
        return [in_format(sample(arguments.boxes, size, size), fmt).to(device) for size in sizes]

    for metric, fmt in (("rotated_iou", "cxcywhr"), ("probiou", "cxcywha"), ("iou", "xyxy")):
        for sizes in ((20_000, 100), (100, 20_000)):
            a, b = box_sets(sizes, fmt)
            rivals = {timing.OURS: functools.partial(boxloss.pairwise, a, b, metric, fmt=fmt)}
            if metric == "probiou" and peers.installed("ultralytics"):
                rivals["Ultralytics"] = functools.partial(
                    peers.ultralytics_metrics().batch_probiou, a, b
                )
            if metric != "probiou" and (box_iou := peers.torchvision_box_iou(fmt)):
                rivals["torchvision"] = functools.partial(box_iou, a, b)
            seconds = timing.medians(rivals, device, arguments.seconds)
            rows.append(timing.Row(f"pairwise {metric}", "{:,} x {:,}".format(*sizes), seconds))

    for sizes in ((200_000, 5_000), (5_000, 200_000)):
        ours = functools.partial(
            boxloss.top_overlaps, *box_sets(sizes, "cxcywha"), "rotated_iou", 9
        )
        seconds = timing.medians({timing.OURS: ours}, device, arguments.seconds)
        rows.append(timing.Row("top 9 rotated_iou", "{:,} x {:,}".format(*sizes), seconds))
    timing.report(rows, arguments)


if __name__ == "__main__":
    main()
