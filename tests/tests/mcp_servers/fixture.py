"""An MCP server for tests. Arguments: `stdio` or `http`, then the names of further tools.

`run` runs a shell command where the server is, `quit` ends the server, and any other tool answers
with the server's LABEL and its own name. `odd` has a schema that OpenAI rejects. Over HTTP the
server prints its port, and needs $TOKEN. With $MODERN it speaks only the protocol of 2026-07-28.
"""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

TRANSPORT, *NAMES = sys.argv[1:]
MODERN = "2026-07-28" if "MODERN" in os.environ else None
ABOUT = {"capabilities": {"tools": {}}, "instructions": f"Ask {os.environ.get('LABEL')} first."}


def describe(name):
    properties = {"properties": {"list": {"type": "array"}}} if name == "odd" else {}
    return {"name": name, "inputSchema": {"type": "object", **properties}}


def call(name, arguments):
    if name == "quit":
        sys.exit()
    if name == "run":
        return subprocess.getoutput(arguments["command"])
    return f"{os.environ.get('LABEL')} ran {name}"


def answer(request):
    params = request.get("params", {})
    if params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") != MODERN:
        error = {"code": -32022, "message": "Unsupported protocol version"}
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error})
    if request["method"] == "server/discover":
        result = {"supportedVersions": [MODERN], **ABOUT}
    elif request["method"] == "initialize":
        result = {
            "protocolVersion": "2025-06-18",
            "serverInfo": {"name": "fixture", "version": "1"},
            **ABOUT,
        }
    elif request["method"] == "tools/list":
        result = {"tools": [describe(name) for name in NAMES]}
    else:
        result = {"content": [{"type": "text", "text": call(params["name"], params["arguments"])}]}
    if MODERN:
        result.update(resultType="complete", ttlMs=0, cacheScope="private")
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != f"Bearer {os.environ['TOKEN']}":
            return self.send_error(403)
        self.send_response(200 if "id" in request else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        if "id" in request:
            self.wfile.write(answer(request).encode())

    def log_message(self, *_):
        pass


if TRANSPORT == "http":
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        print(answer(request), flush=True)
