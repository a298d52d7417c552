"""Configures and builds the C++ outside the checkout."""

import os
from pathlib import Path

from .console import capture, run, step
from .places import CHECKOUT, Places


def _environment(places: Places) -> dict[str, str]:
    return {
        **os.environ,
        "CCACHE_DIR": str(places.cache / "ccache"),
        "CCACHE_BASEDIR": str(places.work),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_DEPEND": "1",
    }


def build(places: Places, tests: bool) -> Path:
    """Builds the programs, and the tests if asked. Returns the build folder."""
    places.work.mkdir(parents=True, exist_ok=True)
    if not places.source.is_symlink():
        places.source.symlink_to(CHECKOUT)
    env = _environment(places)
    cache = places.build / "CMakeCache.txt"
    configured = (places.build / "build.ninja").exists()
    if not configured or (tests and "GLOVEBOX_TESTS:BOOL=ON" not in cache.read_text()):
        with step("Configuring the build"):
            options = ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", "-DGLOVEBOX_WERROR=ON"]
            options.append(f"-DGLOVEBOX_TESTS={'ON' if tests else 'OFF'}")
            capture(["cmake", "-GNinja", "-S", places.source, "-B", places.build, *options], env)
    ninja: list[str | Path] = ["ninja", "-C", places.build, "all" if tests else "programs"]
    if "no work to do" not in capture([*ninja, "-n"], env):
        with step("Building"):
            run([*ninja, f"-j{os.cpu_count()}"], env)
    return places.build
