"""Lets a sandboxed entry call the one endpoint that the organiser has named, without ever holding its key.

The entry has no network. When it connects to RELAY_URL, it gets one end of a pair of sockets, and the organiser's
process answers on the other by passing each request on.
"""

import json
import os
import re
import socket
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler
from typing import Any

from agents.llm.endpoint import without_key

RELAY_ADDRESS = ("127.0.0.1", 8000)
RELAY_URL = "http://127.0.0.1:8000/v1"
RELAYED_PATHS = ("/chat/completions", "/completions", "/embeddings")  # not those that read the account's own files
MAX_REQUEST_BYTES = 5_000_000
WAIT_S = 600.0
JSON = "application/json"
PARAMETERS = (
    "model|messages|prompt|input|temperature|top_p|seed|stop|stream|tools|tool_choice|logprobs|response_format"
    "|json_schema|max_tokens|max_completion_tokens|reasoning_effort|context.length"
)


@dataclass(frozen=True)
class Relay:
    """An OpenAI-compatible endpoint. It stays in the organiser's processes."""

    url: str
    key: str = field(repr=False)
    model: str = field(default_factory=lambda: os.environ.get("GPU_MARKET_LLM_MODEL", ""))

    def variables(self) -> dict[str, str]:
        """What an entry is told."""
        return {"OPENAI_BASE_URL": RELAY_URL, "OPENAI_API_KEY": "none", "GPU_MARKET_LLM_MODEL": self.model}

    def serve(self, relay_line: socket.socket) -> None:
        """Answer each connection that the entry makes, until its process ends."""
        with relay_line, suppress(OSError):
            while descriptors := socket.recv_fds(relay_line, 1, 1)[1]:
                threading.Thread(target=self._answer, args=descriptors, daemon=True).start()

    def _answer(self, descriptor: int) -> None:
        with suppress(OSError), socket.socket(fileno=descriptor) as connection:
            _Handler(connection, RELAY_ADDRESS, self)  # type: ignore[arg-type]

    def pass_on(self, path: str, body: bytes) -> tuple[int, str, bytes]:
        """The endpoint's status, content type and reply. An error's own words may repeat the key, so they stay here."""
        request = urllib.request.Request(self.url.rstrip("/") + path, body, {"Content-Type": "application/json"})
        request.add_unredirected_header("Authorization", f"Bearer {self.key}")
        try:
            with urllib.request.urlopen(request, timeout=WAIT_S) as reply:
                is_stream = reply.headers.get_content_type() == "text/event-stream"
                text = reply.read().decode(errors="replace")
        except urllib.error.HTTPError as error:
            return error.code, JSON, _refusal(error.read().decode(errors="replace") if error.code in (400, 422) else "")
        except (OSError, HTTPException, ValueError):
            return 502, JSON, _refusal("")
        if re.search(r'(?m)^(data:)?\s*\{\s*"error"\s*:\s*(?!null|\s)', text) or not (
            is_stream or text.lstrip()[:1] == "{"
        ):
            return 502, JSON, _refusal("")
        return 200, "text/event-stream" if is_stream else JSON, without_key(text, self.key).encode()


def _refusal(complaint: str) -> bytes:
    """In our own words, with only the parameters that the server named, which an entry may then go without."""
    named = list(dict.fromkeys(re.findall(rf"\b(?:{PARAMETERS})\b", complaint)))
    message = f"the server refused the request, and named: {', '.join(named) or 'nothing'}"
    return json.dumps({"error": {"message": message}}).encode()


class _Handler(BaseHTTPRequestHandler):
    server: Any

    def do_POST(self) -> None:
        path = self.path.removeprefix("/v1")
        length = self.headers.get("Content-Length", "")
        if path not in RELAYED_PATHS or not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
            self.send_error(404)
            return
        status, content_type, reply = self.server.pass_on(path, self.rfile.read(int(length)))
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: Any) -> None:
        """Requests are not logged."""


def connect_through(relay_line: socket.socket) -> None:
    """In the entry's process: make Python's TCP sockets reach the relay. It guards nothing; the kernel does that."""

    class RelayedSocket(socket.socket):
        def __init__(self, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
            self.far_end = None
            if fileno is None and family in (-1, socket.AF_INET):
                near_end, self.far_end = socket.socketpair()
                super().__init__(socket.AF_INET, socket.SOCK_STREAM, 0, near_end.detach())
            else:
                super().__init__(family, type, proto, fileno)

        def connect(self, address: Any) -> None:
            if self.far_end is None or tuple(address) != RELAY_ADDRESS:
                raise PermissionError(f"an entry can connect only to {RELAY_URL}")
            with self.far_end:
                socket.send_fds(relay_line, [b"."], [self.far_end.fileno()])

        def getpeername(self) -> Any:
            return RELAY_ADDRESS

        def getsockname(self) -> Any:
            return RELAY_ADDRESS[0], 0

        def setsockopt(self, *_: Any) -> None:
            """TCP's options mean nothing to a pair of sockets."""

    socket.socket = RelayedSocket  # type: ignore[misc]
