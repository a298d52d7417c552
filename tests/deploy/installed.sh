#!/bin/sh
# In a clean system with no systemd: installs the packages, and starts what their units would.
set -eux
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends /packages/glovebox-client_*.deb >/dev/null
glovebox --version
test ! -e /usr/sbin/dockerd
apt-get install -qq --no-install-recommends /packages/glovebox-worker_*.deb systemd zsh >/dev/null
systemd-analyze verify --man=no gloveboxd.service glovebox-reaper.timer
zsh -n /usr/share/zsh/vendor-completions/_glovebox
bash -c '. /usr/share/bash-completion/completions/glovebox
  COMP_WORDS=(glovebox worker start --life) COMP_CWORD=3; _glovebox; test "$COMPREPLY" = --lifetime'

install -d -o glovebox -m 700 /run/engine
as() { setpriv --reuid glovebox --regid glovebox --init-groups env USER=glovebox HOME=/var/lib/glovebox "$@"; }
start() {
  line=$(sed -z 's/\\\n//g; s|%t|/run/engine|g' "$1" | sed -n 's/^ExecStart=//p')
  as XDG_RUNTIME_DIR=/run/engine sh -c "$line" &
}
sed -i 's/^#waivers = \[/waivers = ["cgroup-limits", /; s/^#allow_add = false/allow_add = true/' \
  /etc/glovebox/gloveboxd.toml
start /usr/lib/systemd/user/glovebox-engine.service
start /lib/systemd/system/gloveboxd.service
export GLOVEBOX_ADDRESS=unix:///var/lib/glovebox/state/control/grpc.sock
timeout 120 sh -c 'until glovebox status; do sleep 2; done'
GLOVEBOX_IMAGE=$(glovebox image add "$1")
export GLOVEBOX_IMAGE
sh /tests/main_job.sh
as glovebox-reaper
dpkg --purge glovebox-worker glovebox-client
test ! -e /etc/glovebox/gloveboxd.toml
