"""Builds the extension with CMake and ninja."""

import subprocess
import sys
from pathlib import Path

from building import ROOT
from building.choice import Choice


def build(choice: Choice, folder: Path, output: Path, target: str = "all") -> None:
    import pybind11

    toolkit = choice.toolkit
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_LIBRARY_OUTPUT_DIRECTORY": output,
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
    }
    if toolkit:
        print(f"boxloss: building the CUDA kernels with {toolkit.nvcc} and {choice.host_compiler}")
        settings["BOXLOSS_NVCC"] = toolkit.nvcc
        settings["CMAKE_CUDA_HOST_COMPILER"] = choice.host_compiler
        settings["BOXLOSS_GPUS"] = ";".join(f"{a}{b}" for a, b in choice.machine.gpus)
    else:
        print(f"boxloss: building for the CPU alone, because {choice.why_no_cuda}")
        settings["BOXLOSS_WHY_NO_CUDA"] = choice.why_no_cuda
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    for arguments in (
        # --fresh: pip's build environment, which the cache would name, is new each time.
        ["--fresh", "-GNinja", "-S", ROOT, "-B", folder, *definitions],
        ["--build", folder, "--target", target],
    ):
        subprocess.run(["cmake", *arguments], check=True, env=toolkit and toolkit.environment())


def build_what_is_possible(choice: Choice, folder: Path, output: Path) -> None:
    """Leaves out the CUDA kernels if they fail, unless they were asked for or there is a GPU."""
    choice.stop_if_required()
    try:
        build(choice, folder, output)
    except subprocess.CalledProcessError:
        if not choice.toolkit:
            raise
        reason = f"the build with {choice.toolkit.nvcc} failed, as `pip install -v` shows"
        build_what_is_possible(choice.without_cuda(reason), folder, output)
