"""`./dev test`: the linters, then the suites, on an engine that is started for them."""

import os
from collections.abc import Sequence

from deploy.images import development

from . import lint, tools
from .console import run, step
from .places import Places
from .stack import Stack

SUITES = ("lint", "dev", "unit", "integration", "bench", "demo")


def run_suites(
    places: Places, suites: Sequence[str], only: str | None, full: bool, engine: str | None
) -> None:
    env = {**os.environ, "PATH": tools.path_with_tools(places.cache)}
    if "lint" in suites:
        lint.lint(places, env)
    names = [name for name in suites if name != "lint"]
    if not names:
        return
    stack = Stack(places, places.state)
    was_up = stack.is_up()
    try:
        if set(names) - {"dev", "unit"}:
            env["GLOVEBOX_TEST_IMAGE"] = str(development.archive(places.cache))
            env["GLOVEBOX_TEST_ENGINE"] = stack.start_engine(engine)
        env["GLOVEBOX_TEST_FULL"] = "1" if full else ""
        env["GLOVEBOX_TEST_ONLY"] = only or ""
        with step(f"Running the suites {', '.join(names)}"):
            selected = f"^({'|'.join(names)})$"
            run(
                [
                    "ctest",
                    "--test-dir",
                    places.build,
                    "--no-tests=error",
                    "--verbose",
                    "-R",
                    selected,
                ],
                env,
            )
    finally:
        if not was_up:
            stack.down()
