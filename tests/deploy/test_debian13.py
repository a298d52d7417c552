"""The build and the suites, on Debian 13 and its engine. That system is kept in the cache."""

import shutil
from pathlib import Path

import roots

from deploy.dev.places import CHECKOUT

# Without optimisation or sanitizers, which would treble the time.
INSIDE = """
import os, subprocess
from deploy.dev import build, packages, system, testing
from deploy.dev.places import Places
wanted = [*packages.BUILD, packages.catch2(), "iproute2", "openssl", "python3-setuptools-scm"]
system.apply(system.plan(wanted, own_engine=True), ask=False)
os.environ.update(CMAKE_BUILD_TYPE="None", CXXFLAGS="-DNDEBUG")
places = Places.find()
build.build(places, tests=True, targets=["integration_tests", "unit_tests"])
subprocess.run(["dockerd", "--version"], check=True)
suites = [testing.Suite("unit"), testing.Suite("integration", "shared")]
testing.run_suites(places, suites, dict(os.environ), None)
"""


def test_it_builds_and_passes_on_debian_13():
    root = roots.PLACES.cache / "debian-13"
    if not (root / "usr/sbin/policy-rc.d").exists():
        roots.remove(root)
        roots.bootstrap(root, "trixie", ["python3", "procps"])
    mounts = {
        "/checkout": CHECKOUT,
        "/root/.cache/glovebox/images": roots.IMAGE.parent,
        "/tools/bin": Path(shutil.which("grpcurl")).resolve().parent,
    }
    roots.enter(root, ["PYTHONPATH=/checkout", "python3", "-B", "-c", INSIDE], mounts)
