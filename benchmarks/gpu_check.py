"""The GPU check: builds for this card, then runs the tests, the benchmarks and compute-sanitizer.

    python benchmarks/gpu_check.py

It needs no network and installs nothing; torch, nvcc and the `test` and `benchmarks` extras must
be there. It ends within ten minutes, and writes to benchmarks/results/<card>/.
"""

import argparse
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
DRIVER_TESTS = "tests/test_layouts.py tests/test_overlaps.py tests/test_blocks.py"
SANITIZED = f"-m pytest -qx -m gpu {DRIVER_TESTS} -k 'sizes or turns or strides or matrix_forms'"


def steps(out: Path, whole_grid: bool) -> list[tuple[str, str, int]]:
    """Name, command and most seconds of each, in order of importance."""
    python, folder = shlex.quote(sys.executable), shlex.quote(str(out))
    workers = min(8, os.cpu_count() or 1)
    sanitizer = "PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1"
    ours_only = f"{sanitizer} --kernel-name kns=boxloss"
    headline = "--losses mkiou coiou --sizes 256 4096 1048576 16777216"
    others = "--losses kfiou gwd kld probiou rotated_iou giou ciou --sizes 4096 1048576"
    benchmark = f"{python} -m benchmarks.{{}} --seconds 0.1 --out {folder}/{{}}"
    quick = [
        ("build", f"{python} setup.py -q build_ext --inplace && {python} -m boxloss", 150),
        ("tests", f"{python} -m pytest -q -m gpu -n {workers} --ignore tests/test_gpu.py", 180),
        ("streams-and-graphs", f"{python} -m pytest -q tests/test_gpu.py", 60),
        ("headline", benchmark.format(f"losses {headline}", "headline"), 150),
        ("memcheck", f"{ours_only} --tool memcheck {python} {SANITIZED}", 60),
        ("racecheck", f"{ours_only} --tool racecheck {python} {SANITIZED}", 60),
        # Without the filter, since it must see PyTorch's kernels write our inputs.
        (
            "initcheck",
            f"{sanitizer} --tool initcheck {python} {SANITIZED}",
            60,
        ),
        ("assigners", benchmark.format("assigners", "assigners"), 40),
        ("losses", benchmark.format(f"losses {others}", "losses"), 200),
    ]
    grids = {
        "grid-losses": "losses --sizes 256 4096 1048576 16777216",
        "grid-rotated": "grid --parts calls --losses mkiou",
        "grid-aligned": "grid --parts calls --losses ciou",
        "grid-overlaps": "grid --parts overlaps sizes",
    }
    slow = [(name, benchmark.format(command, name), 560) for name, command in grids.items()]
    slow.append(("soak", f"{python} -m benchmarks.soak --out {folder}/soak.md", 560))
    return quick + slow * whole_grid


def run(command: str, log: Path, seconds: float, environment: dict[str, str]) -> str:
    if seconds < 5:
        return "NOT RUN: out of time"
    with log.open("w") as file:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=ROOT,
            env=environment,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        try:
            return "FAILED" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return "TIMED OUT"


def main() -> None:
    began = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, help="the folder for the results")
    parser.add_argument("--only", nargs="+", choices=[step[0] for step in steps(ROOT, True)])
    parser.add_argument(
        "--all", action="store_true", help="also the grid and the soak, with no overall limit"
    )
    parser.add_argument("--seconds", type=int, default=560, help="the limit for all steps")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit(f"torch {torch.__version__} sees no CUDA GPU")

    card, capability = (
        torch.cuda.get_device_name(),
        "{}.{}".format(*torch.cuda.get_device_capability()),
    )
    out = (
        arguments.out or ROOT / "benchmarks/results" / re.sub(r"\W+", "-", card).lower()
    ).resolve()
    logs = ROOT / "build/gpu-check"
    for folder in (out, logs):
        folder.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"BOXLOSS_CUDA": "1", "TORCH_CUDA_ARCH_LIST": capability}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    driver = subprocess.getoutput(
        "nvidia-smi -i 0 --query-gpu=driver_version --format=csv,noheader"
    )
    nvcc = subprocess.getoutput("nvcc --version | grep release")
    lines = [f"# GPU check: {card}", "", f"Driver {driver}; torch {torch.__version__}; {nvcc}.", ""]
    lines += ["| Step | Result | Seconds | Last line |", "|---|---|--:|---|"]

    results, deadline = [], math.inf if arguments.all else began + arguments.seconds
    for name, command, limit in steps(out, arguments.all or bool(arguments.only)):
        if arguments.only and name not in arguments.only:
            continue
        start, log = time.monotonic(), logs / f"{name}.log"
        log.write_text("")
        results.append(run(command, log, min(limit, deadline - start), environment))
        output = log.read_text(errors="replace").strip()
        if results[-1] != "passed":
            print(output[-3000:])
        last = "" if "benchmarks." in command else output.rpartition("\n")[2]
        lines.append(f"| {name} | {results[-1]} | {time.monotonic() - start:.0f} | {last} |")
        (out / "check.md").write_text("\n".join(lines) + "\n")
        if name == "build" and results[-1] != "passed":
            break
    print("\n".join(lines), f"Results are in {out}, and full logs in {logs}.", sep="\n")
    raise SystemExit(any(result != "passed" for result in results))


if __name__ == "__main__":
    main()
