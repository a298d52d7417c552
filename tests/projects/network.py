"""Runs a command beside a web server for FOLDER/registry, and records what reaches that.

Usage: network.py [--host] FOLDER COMMAND...

Without --host it must be alone in a new network namespace, which it makes into a small internet,
with a name server. With it, there is only the mirror, on loopback. Either way, a file in FOLDER
whose name ends in .in is copied without that ending, and with the mirror's port in place of PORT.
FOLDER/seen.json gets the requests, the names that were looked up and the command's time.
"""

import functools
import http.server
import ipaddress
import json
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

# PUBLIC is from a range for documentation. The namespace has no route to anywhere.
PUBLIC, PRIVATE, LINK_LOCAL = "203.0.113.7", "10.9.8.7", "169.254.7.7"
# For each name, the first answer, and then all later ones.
NAMES = {
    "public.test": ([PUBLIC], [PUBLIC]),
    "cdn.wild.test": ([PUBLIC], [PUBLIC]),
    "unlisted.test": ([PUBLIC], [PUBLIC]),
    "private.wild.test": ([PRIVATE], [PRIVATE]),
    "loopback.wild.test": (["127.0.0.1"], ["127.0.0.1"]),
    "link-local.wild.test": ([LINK_LOCAL], [LINK_LOCAL]),
    "mapped.wild.test": (["::ffff:127.0.0.1"], ["::ffff:127.0.0.1"]),
    "both.wild.test": ([PUBLIC, PRIVATE], [PUBLIC, PRIVATE]),
    "turncoat.wild.test": ([PUBLIC], ["127.0.0.1"]),
    "latecomer.wild.test": ([], ["127.0.0.1"]),
}
seen = {"requests": [], "lookups": []}


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        at = self.connection.getsockname()[0]
        seen["requests"].append({"at": at, "path": self.path, "headers": dict(self.headers)})
        if self.server.guarded and self.headers["Authorization"] != "Bearer mirror-secret":
            self.send_error(401)
        else:
            super().do_GET()

    def log_message(self, *args):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def server_bind(self):  # The standard one looks up the host's name.
        self.socket.bind(self.server_address)


def serve(folder, address, guarded, tls=False):
    server = Server(address, functools.partial(Handler, directory=folder / "registry"))
    server.guarded = guarded
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.socket.getsockname()[1]


def answer_names(listener):
    while True:
        query, sender = listener.recvfrom(512)
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), struct.unpack_from(">H", query, at + 1)[0]
        again = [name, kind] in seen["lookups"]
        seen["lookups"].append([name, kind])
        known = map(ipaddress.ip_address, NAMES.get(name, ([], []))[again])
        found = [one.packed for one in known if kind == {4: 1, 6: 28}[one.version]]
        reply = query[:2] + struct.pack(">5H", 0x8180, 1, len(found), 0, 0) + query[12 : at + 5]
        for packed in found:  # With no time to live at all.
            reply += struct.pack(">HHHIH", 0xC00C, kind, 1, 0, len(packed)) + packed
        listener.sendto(reply, sender)


def make_internet(folder):
    if subprocess.run(["ip", "link", "show", "up"], capture_output=True, check=True).stdout:
        sys.exit("this is not a new network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in (PUBLIC, PRIVATE, LINK_LOCAL):
        subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    listener.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_names, args=[listener], daemon=True).start()
    for port in (80, 8080):
        serve(folder, ("", port), guarded=False)
    if (folder / "cert.pem").exists():
        serve(folder, ("", 443), guarded=False, tls=True)
        serve(folder, (PRIVATE, 8443), guarded=True, tls=True)


def main(arguments):
    on_host = arguments[0] == "--host"
    folder, *command = arguments[on_host:]
    folder = Path(folder)
    if not on_host:
        make_internet(folder)
    port = serve(folder, ("127.0.0.1", 0 if on_host else 4873), guarded=True)
    for template in folder.glob("*.in"):
        template.with_suffix("").write_text(template.read_text().replace("PORT", str(port)))
    start = time.monotonic()
    status = subprocess.run(command, check=False).returncode
    seen["seconds"] = time.monotonic() - start
    (folder / "seen.json").write_text(json.dumps(seen))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
