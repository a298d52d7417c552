"""Makes up COUNT packages, for pip and for npm, and a project of each kind that needs them all.

Usage: packages.py FOLDER COUNT

FOLDER gets registry/, to be served as it is, and the projects' files in python/ and node/.
"""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

# With 40 functions in each, a package has about 40 KiB of source.
MODULES = 20


def module(seed, template):
    digests = (hashlib.sha256(f"{seed}.{i}".encode()).hexdigest()[:24] for i in range(40))
    return "".join(template.format(i, digest) for i, digest in enumerate(digests))


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def wheel(registry, name):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}/m{i}.py": module((name, i), "def f{}():\n    return '{}'\n")
        for i in range(MODULES)
    }
    files |= {
        f"{name}/__init__.py": f"def main():\n    print('{name}')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    file = f"{name}-1.0-py3-none-any.whl"
    put(registry / "simple" / name / file, data.getvalue())
    put(registry / "simple" / name / "index.html", f'<!DOCTYPE html><a href="{file}">{file}</a>')
    return f"{name}==1.0 --hash=sha256:{hashlib.sha256(data.getvalue()).hexdigest()}\n"


def tarball(registry, name):
    manifest = {"version": "1.0.0", "bin": {name: "cli.js"}}
    files = {f"m{i}.js": module((name, i), "exports.f{} = () => '{}';\n") for i in range(MODULES)}
    files |= {
        "package.json": json.dumps({"name": name, **manifest}),
        "cli.js": f"#!/usr/bin/env node\nconsole.log('{name}');\n",
    }
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content.encode()))
    path = f"{name}/-/{name}-1.0.0.tgz"
    put(registry / path, data.getvalue())
    digest = base64.b64encode(hashlib.sha512(data.getvalue()).digest()).decode()
    return {**manifest, "resolved": f"http://mirror.test/{path}", "integrity": f"sha512-{digest}"}


def main(folder, count):
    names = [f"pkg{i}" for i in range(count)]
    registry = folder / "registry"
    put(folder / "python/requirements.txt", "".join(wheel(registry, name) for name in names))
    project = {"name": "project", "dependencies": dict.fromkeys(names, "1.0.0")}
    locked = {f"node_modules/{name}": tarball(registry, name) for name in names}
    put(folder / "node/package.json", json.dumps(project))
    lock = {"name": "project", "lockfileVersion": 3, "packages": {"": project, **locked}}
    put(folder / "node/package-lock.json", json.dumps(lock))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
