"""Builds, runs and tests Glovebox on this machine."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from . import packages, system, testing
from .build import build
from .console import DevError, say, step
from .demo import Demo
from .places import Places, become_invoking_user
from .stack import Stack, exports


def _install(options: argparse.Namespace, extra: Iterable[str] = ()) -> Places:
    """Installs what is missing, then gives up root if it came from sudo."""
    changes = system.plan([*packages.BUILD, *extra], own_engine=options.engine is None)
    if options.dry_run:
        system.describe(changes)
        raise SystemExit(0)
    system.apply(changes, ask=not options.yes)
    become_invoking_user()
    return Places.find()


def _demo(options: argparse.Namespace) -> int:
    if bool(options.repository) != bool(options.command):
        raise DevError("to try your own repository, give both: ./dev demo DIR -- COMMAND")
    if options.repository and not options.repository.is_dir():
        raise DevError(f"{options.repository} is not a folder; name a Git checkout")
    places = _install(options)
    build(places, tests=False)
    stack = Stack(places, places.state)
    with stack.borrowed():
        demo = Demo(places.build / "bin/glovebox", stack.up(options.engine))
        if options.repository:
            return demo.run_own(options.repository, options.command)
        demo.fix_sample_bug()
    print('\nTo use Glovebox yourself, run: eval "$(./dev up)"; glovebox --help')
    return 0


def _up(options: argparse.Namespace) -> int:
    places = _install(options)
    build(places, tests=False)
    print(exports(Stack(places, places.state).up(options.engine), places.build / "bin"), end="")
    return 0


def _down(_: argparse.Namespace) -> int:
    become_invoking_user()
    places = Places.find()
    with step("Stopping what ./dev started from this checkout"):
        Stack(places, places.state).down()
    return 0


def _test(options: argparse.Namespace) -> int:
    suites = options.suites or testing.SUITES
    places = _install(options, packages.TEST)
    env = testing.environment(places, suites, options.only, options.full)
    build(places, tests=True)
    testing.run_suites(places, suites, env, options.engine)
    return 0


def _uninstall(_: argparse.Namespace) -> int:
    places = Places.find()
    for state in places.state_root.glob("*/"):
        with step(f"Stopping and deleting {state}"):
            stack = Stack(places, state)
            stack.down()
            stack.engine.erase()
    for folder in (places.state_root, places.cache):
        if folder.exists():
            with step(f"Deleting {folder}"):
                shutil.rmtree(folder)
    system.undo()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--yes", "-y", action="store_true", help="change the system without asking")
    shared.add_argument("--dry-run", action="store_true", help="only list the system changes")
    shared.add_argument("--engine", metavar="unix:///PATH", help="use this rootless engine instead")
    made = {}
    for name, action, installs, summary in (
        ("demo", _demo, True, "install what is missing, build, and run a whole job"),
        ("up", _up, True, 'start a private engine and daemon; use as eval "$(./dev up)"'),
        ("down", _down, False, "stop what `up` started"),
        ("test", _test, True, "install what is missing, build, lint, and run the tests"),
        ("uninstall", _uninstall, False, "undo all that ./dev did, except installing packages"),
    ):
        made[name] = commands.add_parser(
            name, help=summary, description=summary, parents=[shared] if installs else []
        )
        made[name].set_defaults(action=action)
    made["demo"].usage = "./dev demo [FLAGS] [DIR -- COMMAND...]"
    made["demo"].add_argument(
        "repository",
        metavar="DIR",
        nargs="?",
        type=Path,
        help="run COMMAND on this checkout's HEAD",
    )
    made["test"].add_argument(
        "suites", metavar="SUITE", nargs="*", help=f"any of {', '.join(testing.SUITES)}"
    )
    made["test"].add_argument(
        "--only", metavar="NAME", help="the C++ tests with this name or [tag]"
    )
    made["test"].add_argument("--full", action="store_true", help="run the long sweeps too")
    return parser


def main(words: list[str]) -> int:
    dashes = words.index("--") if "--" in words else len(words)
    options = _parser().parse_args(words[:dashes] or ["--help"])
    options.command = words[dashes + 1 :]
    os.umask(0o022)  # The engine's user must be able to read what is made for it.
    os.environ["PATH"] = f"{os.environ.get('PATH', '')}:{packages.SYSTEM_PATH}".lstrip(":")
    try:
        return int(options.action(options))
    except (DevError, OSError) as error:
        say(f"dev: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
