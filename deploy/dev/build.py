"""Configures and builds the C++ outside the checkout."""

import os
from collections.abc import Sequence
from pathlib import Path

from . import packages
from .console import capture, run, step
from .places import CHECKOUT, Places
from .sanitizers import Variant


def _make(places: Places, folder: Path, settings: dict[str, str], targets: Sequence[str]) -> Path:
    places.work.mkdir(parents=True, exist_ok=True)
    if not places.source.is_symlink():
        places.source.symlink_to(CHECKOUT)
    env = {
        **os.environ,
        "CCACHE_DIR": str(places.cache / "ccache"),
        "CCACHE_BASEDIR": str(places.work),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_DEPEND": "1",
    }
    cache = folder / "CMakeCache.txt"
    configured = (folder / "build.ninja").exists()
    if not configured or (settings and "GLOVEBOX_TESTS:BOOL=ON" not in cache.read_text()):
        with step(f"Configuring {folder.name}"):
            # A newer compiler's warnings should not stop anyone's build.
            strict = "ON" if packages.on_debian_12() else "OFF"
            settings = {
                "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
                "GLOVEBOX_WERROR": strict,
            } | settings
            options = [f"-D{name}={value}" for name, value in settings.items()]
            capture(["cmake", "-GNinja", "-S", places.source, "-B", folder, *options], env)
    ninja: list[str | Path] = ["ninja", "-C", folder, *targets]
    if "no work to do" not in capture([*ninja, "-n"], env):
        with step(f"Making {folder.name}"):
            run([*ninja, f"-j{os.cpu_count()}"], env)
    return folder


def build(places: Places, tests: bool, targets: Sequence[str] = ()) -> Path:
    """Builds the programs, and the tests if asked. Returns the build folder."""
    if tests:
        return _make(places, places.build, {"GLOVEBOX_TESTS": "ON"}, targets or ["all"])
    return _make(places, places.build, {}, targets or ["programs"])


def build_variant(places: Places, variant: Variant) -> Path:
    """With Clang, which alone has libFuzzer."""
    settings = {
        "GLOVEBOX_TESTS": "ON",
        "GLOVEBOX_WERROR": "OFF",
        "GLOVEBOX_SANITIZE": variant.sanitize,
        "CMAKE_C_COMPILER": "clang",
        "CMAKE_CXX_COMPILER": "clang++",
    }
    return _make(places, places.work / f"build-{variant.name}", settings, variant.targets)
