"""Commands that start at once, since the tests run them hundreds of times.

A server imports what `vyre-opt` does, which takes a second. Each call is then a fork of it, with
the caller's arguments, folder, environment and standard streams.

Usage: python fork_server.py FOLDER
"""

import marshal
import os
import socket
import socketserver
import sys
import traceback
from importlib.metadata import entry_points
from pathlib import Path

NAMES = "lit", "filecheck", "vyre-opt", "vyre-run", "vyre-reduce", "vyre-fuzz"
COMMANDS = {x.name: x for x in entry_points(group="console_scripts") if x.name in NAMES}

CLIENT = """#!{python} -S
import marshal, os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.connect({address!r})
socket.send_fds(server, [b"."], [0, 1, 2])
server.sendall(marshal.dumps((sys.argv, os.getcwd(), dict(os.environ))))
sys.exit(server.recv(1)[0])
"""


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    def finish_request(self, request, _):
        _, streams, _, _ = socket.recv_fds(request, 1, 3)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w", 1)
        sys.argv[:], folder, environment = marshal.load(request.makefile("rb"))
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        try:
            status = COMMANDS[Path(sys.argv[0]).name].load()() or 0
        except SystemExit as stop:
            status = stop.code or 0
        except Exception:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        request.sendall(bytes([status]))


if __name__ == "__main__":
    address = f"{sys.argv[1]}/socket"
    for client in (Path(sys.argv[1], name) for name in COMMANDS):
        client.write_text(CLIENT.format(python=sys.executable, address=address))
        client.chmod(0o755)
    for name in NAMES[:3]:
        COMMANDS[name].load()
    with Server(address, socketserver.BaseRequestHandler) as server:
        print("ready", flush=True)
        server.serve_forever()
