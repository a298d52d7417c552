"""Makes Debian root filesystems with mmdebstrap, from the host's own package mirror."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from deploy.dev.console import capture
from deploy.dev.obstacles import os_release

SUITE = "bookworm"
_UNWANTED = ("/usr/share/man/*", "/usr/share/info/*", "/usr/share/locale/*", "/usr/share/doc/*")


def _sources() -> list[Path]:
    """The host's apt sources if they are for SUITE; with none, mmdebstrap picks a mirror."""
    if os_release(Path("/")).get("VERSION_CODENAME") != SUITE:
        return []
    candidates = (Path("/etc/apt/sources.list.d/debian.sources"), Path("/etc/apt/sources.list"))
    return [path for path in candidates if path.exists() and SUITE in path.read_text()][:1]


def content_key(parts: Iterable[str | Path]) -> str:
    """A short digest of texts and of files' contents, to name a cached result by its inputs."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.read_bytes() if isinstance(part, Path) else part.encode()
        digest.update(hashlib.sha256(data).digest())
    return digest.hexdigest()[:16]


def bootstrap(tar: Path, packages: Sequence[str], hooks: Sequence[str] = ()) -> None:
    """Writes a root filesystem with `packages` to `tar`. Each hook gets the root as $1."""
    # What mmdebstrap copies from the host does not belong in an image.
    forget_host = 'rm -rf "$1"/etc/apt/sources.list* "$1"/etc/hostname "$1"/etc/resolv.conf'
    capture(
        [
            "mmdebstrap",
            f"--mode={'root' if os.getuid() == 0 else 'unshare'}",
            "--variant=essential",
            f"--include={','.join(packages)}",
            *(f"--dpkgopt=path-exclude={pattern}" for pattern in _UNWANTED),
            "--dpkgopt=path-include=/usr/share/doc/*/copyright",
            *(f"--customize-hook={hook}" for hook in (*hooks, forget_host)),
            SUITE,
            tar,
            *_sources(),
        ],
        env={**os.environ, "TMPDIR": "/var/tmp"},
    )
