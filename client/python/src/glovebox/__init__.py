"""A sandbox for a coding agent: one commit in, an exact patch out.

    with glovebox.create(".") as box:
        print(box.call("bash", {"command": "python3 -m pytest"}).text)
        patch = box.diff().patch

`glovebox.aio` has the same for asyncio, and `glovebox.errors` an exception for each reason.
"""

from . import aio, errors
from ._plan import Output
from ._program import Verified
from .errors import GloveboxError
from .session import Command, Session, attach, create, verify

__all__ = [
    "Command",
    "GloveboxError",
    "Output",
    "Session",
    "Verified",
    "aio",
    "attach",
    "create",
    "errors",
    "verify",
]
