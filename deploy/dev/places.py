"""Where `./dev` keeps things, and as whom it runs them. Nothing is kept in the checkout."""

import hashlib
import os
import pwd
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

# A rootless engine cannot belong to root, so root's engine runs under this account.
SERVICE_USER = "glovebox-dev"
SERVICE_HOME = Path("/var/lib/glovebox-dev")


def invoking_user() -> pwd.struct_passwd:
    """The person behind this run, even under `sudo ./dev`."""
    uid = os.getuid()
    return pwd.getpwuid(int(os.environ.get("SUDO_UID", "0")) if uid == 0 else uid)


def engine_user_name() -> str:
    user = invoking_user()
    return SERVICE_USER if user.pw_uid == 0 else user.pw_name


def become_invoking_user() -> None:
    """Under `sudo ./dev`, gives up root, so that what is built and started is the user's."""
    user = invoking_user()
    if user.pw_uid != os.getuid():
        os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)


@dataclass(frozen=True)
class Places:
    cache: Path  # Shared by all checkouts; everything in it can be rebuilt.
    state_root: Path  # Holds one folder for each checkout's engine and daemon.
    key: str  # Names this checkout.

    @staticmethod
    def find() -> "Places":
        user = invoking_user()
        home = Path(user.pw_dir)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache") / "glovebox"
        # Short, because the engine's socket paths below it must fit in 104 bytes.
        state_root = SERVICE_HOME if user.pw_uid == 0 else home / ".glovebox-dev"
        return Places(cache, state_root, hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:8])

    @property
    def work(self) -> Path:
        return self.cache / "checkouts" / self.key

    @property
    def source(self) -> Path:
        """A link to the checkout. Building through it lets checkouts share cached results."""
        return self.work / "src"

    @property
    def build(self) -> Path:
        return self.work / "build"

    @property
    def state(self) -> Path:
        return self.state_root / self.key
