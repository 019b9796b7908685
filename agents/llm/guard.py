"""What stands between the network and the task server: it refuses other sites' pages, floods and idle sockets."""

import asyncio
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scenarios.errors import InputError

MOST_ACTION_BYTES = 100_000  # past this the session gets an error, and goes on
POLICY_VIOLATION = 1008  # a WebSocket's closing code


def is_loopback(host: str | None) -> bool:
    """Whether a host name or address can only be this machine."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    """ASGI middleware. `local` says that the server listens on loopback alone."""

    def __init__(self, app: ASGIApp, idle_s: float, local: bool) -> None:
        self.app = app
        self.idle_s = idle_s
        self.local = local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await self._websocket(scope, receive, send)
        elif scope["type"] == "http":
            await self._http(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _is_foreign(self, headers: Headers) -> bool:
        """A browser names a page's site in Origin. A site that points its own name here shows in Host instead."""
        host = headers.get("host", "")
        try:
            if "origin" in headers and urlsplit(headers["origin"]).netloc != host:
                return True
            return self.local and "origin" in headers and not is_loopback(urlsplit(f"//{host}").hostname)
        except ValueError:
            return True

    async def _http(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if self._is_foreign(headers):
            await JSONResponse({"detail": "pages of other sites may not use this server"}, 403)(scope, receive, send)
        elif "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_ACTION_BYTES:
            detail = f"a request states its length, of at most {MOST_ACTION_BYTES:,} bytes"
            await JSONResponse({"detail": detail}, 413)(scope, receive, send)
        else:
            try:
                await self.app(scope, receive, send)
            except InputError as error:
                await JSONResponse({"detail": str(error)}, 400)(scope, receive, send)

    async def _websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._is_foreign(Headers(scope=scope)):
            await send({"type": "websocket.close", "code": POLICY_VIOLATION})
            return
        closed = False

        async def receive_unless_idle() -> Message:
            nonlocal closed
            try:
                return await asyncio.wait_for(receive(), self.idle_s)
            except TimeoutError:
                closed = True
                await send(
                    {"type": "websocket.close", "code": POLICY_VIOLATION, "reason": f"idle for {self.idle_s:g} s"}
                )
                return {"type": "websocket.disconnect", "code": POLICY_VIOLATION}

        async def send_unless_closed(message: Message) -> None:
            if not closed:
                await send(message)

        await self.app(scope, receive_unless_idle, send_unless_closed)
