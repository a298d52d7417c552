"""Clean Debian systems in folders, entered with namespaces of their own. They need root."""

import os
import subprocess
from pathlib import Path

from deploy.dev.places import CHECKOUT, Places
from deploy.dev.system import as_root

# Not chroot: a process inside one cannot make the user namespace that a rootless engine needs.
ENTER = """set -e
root=$1; shift
mount --bind "$root" "$root"
while [ "$1" != -- ]; do mkdir -p "$root$2"; mount --bind -o ro "$1" "$root$2"; shift 2; done
shift
mount -t proc proc "$root/proc"; mount --rbind /sys "$root/sys"; mount --rbind /dev "$root/dev"
mount -t tmpfs -o mode=755 run "$root/run"
cd "$root"; pivot_root . .; umount -l .; cd /
env -i PATH=/usr/sbin:/usr/bin:/tools/bin HOME=/root LANG=C.UTF-8 "$@"
"""


def bootstrap(folder, suite, packages=()):
    """It shares the host's settings for apt's mirror, and starts no service."""
    flags = ["--variant=apt", f"--include={','.join(['mount', *packages])}"]
    subprocess.run(as_root(["mmdebstrap", "--quiet", *flags, suite, str(folder)]), check=True)
    # Not in a hook: mmdebstrap deletes this file as it ends.
    policy = ["install", "/dev/stdin", str(folder / "usr/sbin/policy-rc.d")]
    subprocess.run(as_root(policy), input=b"#!/bin/sh\nexit 101\n", check=True)


def enter(folder, argv, mounts):
    """`mounts` gives the host's folder for each path inside. All that it starts ends with it."""
    pairs = [str(part) for inside, outside in mounts.items() for part in (outside, inside)]
    proxies = [f"{name}={value}" for name, value in os.environ.items() if name.endswith("_proxy")]
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", ENTER, "sh"]
    subprocess.run(as_root([*unshare, str(folder), *pairs, "--", *proxies, *argv]), check=True)


def remove(folder):
    subprocess.run(as_root(["rm", "-rf", "--one-file-system", str(folder)]), check=True)


PLACES = Places.find()
IMAGE = Path(os.environ["GLOVEBOX_TEST_IMAGE"])
HERE = CHECKOUT / "tests/deploy"
