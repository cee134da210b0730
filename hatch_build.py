"""The build back end: hatchling, with the compiled simulator in a wheel for x86-64 Linux.

An editable install gets none, and neither does another system. They compile at the first run.
"""

import os
import platform
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import hatchling.build
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TAG = "py3-none-manylinux_2_17_x86_64"
"""The images suit any Python, and call only long-standing functions of the C library."""


def _can_prebuild():
    system = sys.platform, platform.machine(), platform.libc_ver()[0]
    return system == ("linux", "x86_64", "glibc") and sys.maxsize > 2**32


def get_requires_for_build_wheel(config_settings=None):
    """A hook cannot ask for numba only when it is not building an editable install."""
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    own = project["dependencies"] if _can_prebuild() else []
    return [*hatchling.build.get_requires_for_build_wheel(config_settings), *own]


def __getattr__(name):
    return getattr(hatchling.build, name)


class Prebuild(BuildHookInterface):
    _folder = None

    def initialize(self, version, build_data):
        if version == "editable" or not _can_prebuild():
            return
        self.app.display_info("compiling the simulator, which takes a minute or two")
        self._folder = TemporaryDirectory()
        images = Path(self._folder.name, "prebuilt")
        environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
        environment["GEMMINI_SIM_CACHE"] = str(Path(self._folder.name, "cache"))
        command = sys.executable, "-B", "-m", "gemmini_sim._native.prebuild", images
        subprocess.run(command, cwd=self.root, env=environment, check=True)
        build_data["force_include"][str(images)] = "gemmini_sim/_native/prebuilt"
        build_data.update(tag=TAG, pure_python=False)

    def finalize(self, version, build_data, artifact_path):
        if self._folder is not None:
            self._folder.cleanup()
