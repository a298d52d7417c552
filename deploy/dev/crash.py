"""Lets the fault tests kill and restart their own engine: crash STATE_FOLDER kill|start."""

import signal
import sys
from pathlib import Path

from .places import Places
from .stack import Stack


def main(state: str, action: str) -> None:
    engine = Stack(Places.find(), Path(state)).engine
    if action == "kill":
        engine.service.stop(signal.SIGKILL)
    else:
        engine.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
