"""Counts the instructions that a CUDA thread runs for one pair of contiguous float32 boxes."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

from boxloss._runtime.backends import extension
from boxloss.autograd import LOSS_NAMES, loss_spec

# An H100 SXM issues 132 x 128 thread instructions a cycle at 1.98 GHz, and moves 3.35 TB/s.
INSTRUCTIONS_PER_BYTE = 132 * 128 * 1.98e9 / 3.35e12
# Calls, reads of single elements, 16-bit types, and the subtraction that collapsed boxes need.
RARE = re.compile(r"CALL|LDG(?!.*\.128)|\S*\.U16|FADD.* 1\.0000000116\d*e-07")
BY_PRED = 31  # kByPred, as the kernel's mangled name has it


def find_cuobjdump() -> str | None:
    from_pypi = (p for folder in sys.path for p in Path(folder).glob("nvidia/*/bin/cuobjdump"))
    return str(next(from_pypi, "")) or shutil.which("cuobjdump")


def cuobjdump(*options: str) -> str:
    tool = find_cuobjdump()
    environment = {"PATH": str(Path(tool).resolve().parent)}  # where nvdisasm is
    return subprocess.check_output([tool, *options, extension.__file__], text=True, env=environment)


def kernels(architecture: str) -> dict[str, str]:
    """The code of each, by its mangled name."""
    _, *parts = re.split(r"Function : (\S+)", cuobjdump("-sass", "-arch", architecture))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def per_pair(code: str) -> int:
    """The instructions of one turn of the loop over tiles, for sound boxes without weights.

    That is the shortest path with all wide accesses and the most arithmetic, but nothing rare.
    """
    lines = re.findall(r"/\*[0-9a-f]{4}\*/\s+(@\S+ )?(\S+)(.*?) ?;", code)
    jumps = {
        place: int(operands.split()[-1], 16) // 16
        for place, (_, name, operands) in enumerate(lines)
        if name.startswith("BRA")
    }
    last, first = max(jumps.items(), key=lambda jump: jump[0] - jump[1])
    best = {first: (0, 0)}  # by place: the path's merit, and minus its length
    for place in range(first, last):
        predicate, name, operands = lines[place]
        if place not in best:
            continue
        merit = bool(re.match("F[A-Z]|MUFU", name)) + 10 * (".128" in name)
        merit -= 1000 * bool(RARE.match(name + operands))
        so_far = best[place][0] + merit, best[place][1] - 1
        falls_through = place not in jumps or predicate or "," in operands
        for following in [place + 1] * bool(falls_through) + [jumps.get(place, first)]:
            if following > place:
                best[following] = max(best.get(following, so_far), so_far)
    return 1 - best[last][1]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if "sm_90" not in extension.cuda_build or not find_cuobjdump():
        raise SystemExit("this needs a build for sm_90, and cuobjdump")
    found = {name.lower(): code for name, code in kernels("sm_90").items()}
    print("| | forward | budget | backward | budget |\n|---|--:|--:|--:|--:|")
    for loss in LOSS_NAMES:
        row_bytes, cells = 20 if loss_spec(loss).fmt == "cxcywha" else 16, []
        for kernel, by, rows in (("forward", "", 2), ("backward", f"lj{BY_PRED}", 3)):
            pattern = rf"{kernel}_kernel\w*?\d{loss.replace('_', '')}ef{by}e"
            (code,) = (code for name, code in found.items() if re.search(pattern, name))
            budget = round(rows * row_bytes * INSTRUCTIONS_PER_BYTE)
            cells += [str(per_pair(code)), str(budget)]
        print(f"| `{loss}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
