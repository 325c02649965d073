"""Prints, as JSON, example requests and responses from the tests of the providers' Python SDKs.

The source packages are downloaded once, into a cache directory.
"""

import ast
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

PACKAGES = {"anthropic": "2.25.0", "openai": "3.77.0"}
REQUESTS = {
    "anthropic": [
        ("api_resources/test_messages.py", "/anthropic/v1/messages"),
        ("api_resources/beta/test_messages.py", "/anthropic/v1/messages?beta=true"),
    ],
    "openai": [
        ("api_resources/test_responses.py", "/openai/v1/responses"),
        ("api_resources/chat/test_completions.py", "/openai/v1/chat/completions"),
    ],
}


def test_files(package):
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    directory = cache / "remote-llm-tests" / "sdk-examples"
    archive = directory / f"{package}-{PACKAGES[package]}.tar.gz"
    if not archive.exists():
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        wanted = ["--no-binary", package, f"{package}=={PACKAGES[package]}"]
        subprocess.run([*download, "--dest", directory, *wanted], check=True, stdout=sys.stderr)
    with tarfile.open(archive) as tar:
        return {
            member.name.split("/", 2)[2]: tar.extractfile(member).read().decode(errors="replace")
            for member in tar
            if member.isfile() and member.name.split("/")[1] == "tests"
        }


def requests(source):
    """The arguments of each distinct `create` call that has a model and only literals."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "create":
            try:
                body = {it.arg: ast.literal_eval(it.value) for it in node.keywords}
            except ValueError:
                continue
            if "model" in body and body not in found:
                found.append(body)
    return found


def anthropic_streams(files):
    for name, text in files.items():
        if "fixtures/" not in name or "message_start" not in text:
            continue
        figures = {}
        for line in text.splitlines():
            event = json.loads(line[5:]) if line.startswith("data:") else {}
            if event.get("type") in ("message_start", "message_delta"):
                figures |= event.get("message", event)["usage"]
        usage = {
            "input": figures["input_tokens"],
            "cacheRead": figures.get("cache_read_input_tokens", 0),
            "cacheWrite": figures.get("cache_creation_input_tokens", 0),
            "output": figures["output_tokens"],
            "searches": figures.get("server_tool_use", {}).get("web_search_requests", 0),
        }
        yield response(name, "/anthropic/v1/messages", True, text, usage)


def openai_responses(files):
    """Recorded responses stand in the tests as JSON strings."""
    sources = {name: text for name, text in files.items() if name.endswith(".py")}
    for name, source in sources.items():
        for node in ast.walk(ast.parse(source)) if '"usage": {"' in source else []:
            text = node.value if isinstance(node, ast.Constant) else None
            if not (isinstance(text, str) and text.startswith('{"id"') and '"usage": {' in text):
                continue
            whole = json.loads(text)
            is_chat = whole["object"] == "chat.completion"
            figures = whole["usage"]
            kinds = ("prompt", "completion") if is_chat else ("input", "output")
            cached = (figures.get(f"{kinds[0]}_tokens_details") or {}).get("cached_tokens", 0)
            usage = {
                "input": figures[f"{kinds[0]}_tokens"] - cached,
                "cacheRead": cached,
                "cacheWrite": 0,
                "output": figures[f"{kinds[1]}_tokens"],
            }
            path = "/openai/v1/chat/completions" if is_chat else "/openai/v1/responses"
            yield response(name, path, False, text, usage)
            if not is_chat:
                event = json.dumps({"type": "response.completed", "response": whole})
                yield response(name, path, True, f"data: {event}\n\n", usage)


def response(name, path, stream, body, usage):
    usage |= {"estimated": False}
    return {"name": name, "path": path, "stream": stream, "body": body, "usage": usage}


files = {package: test_files(package) for package in PACKAGES}
examples = {
    "requests": [
        {"path": path, "body": body}
        for package, sources in REQUESTS.items()
        for name, path in sources
        for body in requests(files[package][name])
    ],
    "responses": [*anthropic_streams(files["anthropic"]), *openai_responses(files["openai"])],
}
json.dump(examples, sys.stdout)
