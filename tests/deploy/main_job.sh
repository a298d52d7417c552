#!/bin/sh
# The README's job, with the `glovebox` on PATH and the daemon at GLOVEBOX_ADDRESS.
set -eux
cd "$(mktemp -d)"
git init -q .
printf 'def add(a, b):\n    return a - b\n' >add.py
printf 'from add import add\ndef test():\n    assert add(2, 2) == 4\n' >test_add.py
git add .
git -c user.name=t -c user.email=t@invalid commit -qm start
id=$(glovebox create --repo .)
status=0
glovebox exec "$id" -- python3 -B -m pytest -q -p no:cacheprovider || status=$?
test "$status" = 1
glovebox grep "$id" 'a - b' | grep -F add.py:2
glovebox edit "$id" add.py 'a - b' 'a + b'
glovebox diff "$id" >../fix.$$.patch
glovebox close "$id"
glovebox verify --repo . ../fix.$$.patch --run 'python3 -m pytest -q'
rm ../fix.$$.patch
test -z "$(glovebox list)"
