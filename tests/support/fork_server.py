"""A `vyre-opt` that starts at once, since the tests run it hundreds of times.

A server imports what the command does, which takes a second. Each call is then a fork of it, with
the caller's arguments, folder, environment and standard streams.

Usage: python fork_server.py FOLDER
"""

import marshal
import os
import socket
import socketserver
import sys
import traceback
from pathlib import Path

from vyre.tools.opt import main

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
        sys.argv, folder, environment = marshal.load(request.makefile("rb"))
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code or 0
        except Exception:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        request.sendall(bytes([status]))


if __name__ == "__main__":
    client, address = Path(sys.argv[1], "vyre-opt"), f"{sys.argv[1]}/socket"
    client.write_text(CLIENT.format(python=sys.executable, address=address))
    client.chmod(0o755)
    with Server(address, socketserver.BaseRequestHandler) as server:
        print("ready", flush=True)
        server.serve_forever()
