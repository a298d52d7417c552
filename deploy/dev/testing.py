"""`./dev test`: the linters, then the suites, on an engine that is started for them."""

import contextlib
import os
from collections.abc import Sequence

from deploy.images import development
from deploy.vm import image

from . import lint, tools
from .console import DevError, run, step
from .places import Places
from .stack import Stack

SUITES = ("lint", "dev", "unit", "integration", "bench", "demo", "vm", "demo-vm")
ON_THE_ENGINE = {"integration", "bench", "demo"}
WITH_TOOLS = {"lint", "integration", "vm"}


def environment(
    places: Places, suites: Sequence[str], only: str | None, full: bool
) -> dict[str, str]:
    """Checks the choice of suites and finds their tools, before the build rather than after."""
    if unknown := set(suites) - set(SUITES):
        raise DevError(f"there is no suite {min(unknown)}; choose from {', '.join(SUITES)}")
    if only and (len(suites) != 1 or suites[0] in ("lint", "dev", "demo", "demo-vm")):
        raise DevError("--only needs one C++ suite, as in: ./dev test unit --only '[patch]'")
    env = {
        **os.environ,
        "GLOVEBOX_TEST_FULL": "1" if full else "",
        "GLOVEBOX_TEST_ONLY": only or "",
    }
    if WITH_TOOLS.intersection(suites):
        env["PATH"] = tools.path_with_tools(places.cache)
    return env


def run_suites(
    places: Places, suites: Sequence[str], env: dict[str, str], engine: str | None
) -> None:
    stack = Stack(places, places.state)
    needs_engine = ON_THE_ENGINE.intersection(suites)
    with stack.borrowed() if needs_engine else contextlib.nullcontext():
        if needs_engine or "vm" in suites:
            env["GLOVEBOX_TEST_IMAGE"] = str(development.archive(places.cache))
        if "vm" in suites:
            env["GLOVEBOX_VM_IMAGE"] = str(image.build(places.cache, places.build))
            env["GLOVEBOX_WORKER_HOME"] = str(places.cache / "worker")
        if needs_engine:
            env["GLOVEBOX_TEST_ENGINE"] = stack.start_engine(engine)
        for name in suites:
            if name == "lint":
                lint.lint(places, env)
                continue
            # One at a time, so that a suite which CMake does not know fails the run.
            with step(f"Running the suite {name}"):
                run(
                    [
                        "ctest",
                        "--test-dir",
                        places.build,
                        "--no-tests=error",
                        "--verbose",
                        "-R",
                        f"^{name}$",
                    ],
                    env,
                )
