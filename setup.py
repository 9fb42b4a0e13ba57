"""Builds the extension, by way of building/. Nothing here imports or downloads torch."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent))  # pip leaves this folder out
from building.choice import choose
from building.cmake import build_what_is_possible

# pip runs this file once to learn what to fetch, and again, with that installed, to build.
CHOICE = choose()


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        output = Path(self.get_ext_fullpath(extension.name)).resolve().parent
        build_what_is_possible(CHOICE, Path(self.build_temp), output)


setup(
    ext_modules=[Extension("boxloss._C", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
    setup_requires=list(CHOICE.to_fetch),
)
