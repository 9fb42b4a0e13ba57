"""Builds the extension with CMake and ninja. Nothing here imports or downloads torch."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

OLDEST_CUDA = (11, 8)
# The oldest release with a whole compiler on PyPI, so that it asks the least of the driver.
PYPI_COMPILER = [
    f"nvidia-{part}==13.0.*"
    for part in ("cuda-nvcc", "cuda-crt", "cuda-runtime", "cuda-cccl", "nvvm")
]

CUDA_SETTING = os.environ.get("BOXLOSS_CUDA", "")
if CUDA_SETTING not in ("", "0", "1"):
    raise SystemExit(f"BOXLOSS_CUDA must be 0 (CPU only) or 1 (CUDA or fail); got {CUDA_SETTING!r}")
WANTS_CUDA = CUDA_SETTING == "1" or (CUDA_SETTING == "" and sys.platform == "linux")


def toolkit_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME")
    nvcc = (home and shutil.which("nvcc", path=f"{home}/bin")) or shutil.which("nvcc")
    if nvcc is None:
        return None
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=False).stdout
    release = re.search(r"release (\d+)\.(\d+)", banner)
    return nvcc if release and tuple(map(int, release.groups())) >= OLDEST_CUDA else None


def find_nvcc() -> str:
    """Empty for a CPU-only build."""
    if not WANTS_CUDA:
        return ""
    from_pypi = (path for folder in sys.path for path in Path(folder).glob("nvidia/cu13/bin/nvcc"))
    nvcc = toolkit_nvcc() or str(next(from_pypi, ""))
    if not nvcc and CUDA_SETTING:
        raise SystemExit(
            "BOXLOSS_CUDA=1, but there is no nvcc of CUDA 11.8 or later. Put one on PATH, or "
            f"pip install {' '.join(PYPI_COMPILER)}"
        )
    return nvcc


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        import pybind11

        nvcc, environment = find_nvcc(), dict(os.environ)
        if nvcc:  # PyPI's nvcc looks for its runtime in lib64, and has it in lib
            folders = (str(Path(nvcc).parents[1] / "lib"), environment.get("LIBRARY_PATH"))
            environment["LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        output = Path(self.get_ext_fullpath(extension.name)).resolve()
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": output.parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "BOXLOSS_NVCC": nvcc,
        }
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        # --fresh: pip's build environment, which the cache would name, is new each time.
        configure = ["cmake", "--fresh", "-GNinja", "-S.", f"-B{self.build_temp}", *definitions]
        subprocess.run(configure, check=True, env=environment)
        subprocess.run(["cmake", "--build", self.build_temp], check=True, env=environment)


setup(
    ext_modules=[Extension("boxloss._C", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
    setup_requires=PYPI_COMPILER if WANTS_CUDA and not toolkit_nvcc() else [],
)
