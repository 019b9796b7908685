import json
import os
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from agents.cli import main

# Or RLlib could start a Ray by itself, which would ask the cloud metadata addresses who its provider is.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

SHARED = Path(__file__).parents[2] / "shared"


def outside_folder(variable, name, what):
    folder = Path(os.environ.get(variable, SHARED / name))
    if not folder.is_dir():
        pytest.skip(f"{what} are not in {folder}; set {variable} to their folder")
    return folder


@pytest.fixture
def data():
    return outside_folder("GPU_MARKET_DATA", "data", "the public traces")


class Command:
    """Runs gpu-market in this process."""

    def __call__(self, *arguments):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        """The one line that a failing command prints, besides a progress bar."""
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == 1, result.output
        (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Playing ")]
        return line


@pytest.fixture
def cli():
    return Command()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write


class StandIn(BaseHTTPRequestHandler):
    """An OpenAI-compatible server. Its `mood` is fine, slow, limited, unauthorised, nonsense or broken."""

    def do_POST(self):
        asked, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        server.asked.append(asked | {"key": self.headers["Authorization"], "headers": dict(self.headers)})
        time.sleep(1.0 if server.mood == "slow" else 0)
        with suppress(OSError):  # the client may have given up
            rejects = server.rejects in asked
            self.send_response(400 if rejects else {"limited": 429, "unauthorised": 401}.get(server.mood, 200))
            self.send_header("Content-Type", "text/event-stream" if asked.get("stream") else "application/json")
            self.end_headers()
            if rejects:
                self.wfile.write(json.dumps({"error": {"message": f"Unsupported: '{server.rejects}'"}}).encode())
            elif server.mood in ("limited", "unauthorised", "nonsense"):
                self.wfile.write(json.dumps({"error": self.headers["Authorization"]}).encode())
            elif asked.get("stream"):
                self.stream(asked)
            else:
                choice = {"message": {"role": "assistant", "content": server.answer(asked["messages"][-1]["content"])}}
                choice["finish_reason"] = server.finish_reason
                usage = {"prompt_tokens": 100, "completion_tokens": 10}
                self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    def stream(self, asked):
        """The first token after 50 ms, and one every 10 after that."""
        time.sleep(0.04)
        for left in reversed(range(asked["max_tokens"])):
            time.sleep(0.01)
            if not left and self.server.mood == "broken":
                return
            choice = {"delta": {"content": "a"}, "finish_reason": None if left else "length"}
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())

    def log_message(self, *_):
        pass


def serve_stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.socket.listen(64)
        server.url, server.mood, server.asked = f"http://127.0.0.1:{server.server_port}/v1", "fine", []
        server.rejects, server.finish_reason = None, "stop"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


stand_in = pytest.fixture(serve_stand_in, name="stand_in")
other_stand_in = pytest.fixture(serve_stand_in, name="other_stand_in")
