"""Times rivals in turn within one run."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from examples.fit_boxes import read_boxes

OURS, FLOOR = "boxloss", "floor"
# How a GPU's calls are timed: waiting for each, waiting for many at once as a training loop does,
# or replaying them from a CUDA graph, which leaves the host out.
MODES = ("latency", "queued", "graph")
_QUEUED_CALLS = 20


class Row(NamedTuple):
    case: str
    size: str
    seconds: dict[str, float]  # by rival: OURS, any peers, and perhaps FLOOR

    def peers(self) -> list[str]:
        return [name for name in self.seconds if name not in (OURS, FLOOR)]

    def fastest_peer(self) -> str:
        return min(self.peers(), key=self.seconds.__getitem__)

    def ratio(self, peer: str) -> float:
        return self.seconds[peer] / self.seconds[OURS]


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments.add_argument(
        "--boxes", type=lambda path: read_boxes(Path(path)), help="a CSV file of real boxes"
    )
    arguments.add_argument("--seconds", type=float, default=0.5, help="per rival and size")
    arguments.add_argument("--modes", nargs="+", default=MODES, choices=MODES, help="on a GPU")
    arguments.add_argument("--out", type=Path, help="writes OUT.csv and OUT.md")
    return arguments


def _captured(call: Callable[[], object]) -> Callable[[], object]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        call()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    return graph.replay


def medians(
    rivals: Mapping[str, Callable[[], object]], device: str, seconds: float, mode: str = "latency"
) -> dict[str, float]:
    """Each rival runs a burst in each of several rounds, so that drift hits all alike."""
    rounds, wait = 5, torch.cuda.synchronize if device.startswith("cuda") else lambda: None
    calls = 1 if mode == "latency" else _QUEUED_CALLS
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for call in rivals.values():
        for _ in range(3 if device.startswith("cuda") else 1):  # compiles, and records any graph
            call()
    if mode == "graph":
        rivals = {name: _captured(call) for name, call in rivals.items()}
    for _ in range(rounds):
        for name, call in rivals.items():
            deadline = time.perf_counter() + seconds / rounds
            while True:
                wait()
                start = time.perf_counter()
                for _ in range(calls):
                    call()
                wait()
                samples[name].append(((end := time.perf_counter()) - start) / calls)
                if end > deadline:
                    break
    return {name: statistics.median(times) for name, times in samples.items()}
