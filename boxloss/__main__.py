"""`python -m boxloss`: what was built, and which path each device takes."""

import torch

import boxloss
from boxloss._runtime import backends


def report() -> list[str]:
    extension = backends.extension
    threads = (
        f"{torch.get_num_threads()} threads"
        if extension.threaded
        else "1 thread, as torch has no OpenMP"
    )
    cuda = extension.cuda_build or f"not built, because {extension.why_no_cuda}"
    lines = [
        f"boxloss {boxloss.__version__}, torch {torch.__version__}",
        f"extension: {extension.__file__}",
        f"CUDA kernels: {cuda}",
        f"cpu: {backends.instruction_set()} kernels, {threads}"
        f" (this processor runs {', '.join(extension.cpu_backends)})",
    ]
    for index in range(torch.cuda.device_count()):
        problem = "ROCm has no kernels" if torch.version.hip else backends.cuda_problem(index)
        path = f"PyTorch reference, because {problem}" if problem else "CUDA kernels"
        lines.append(f"cuda:{index} ({torch.cuda.get_device_name(index)}): {path}")
    if not torch.cuda.device_count():
        lines.append("cuda: torch sees no GPU")
    return [*lines, "other devices: PyTorch reference"]


if __name__ == "__main__":
    print("\n".join(report()))
