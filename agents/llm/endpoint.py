"""An OpenAI-compatible endpoint that the user has named, and the key that may be sent to it."""

import os
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agents.llm.extra import require_llm_extra
from scenarios.errors import InputError

if TYPE_CHECKING:
    from openai import AsyncOpenAI

OPENAI_URL = "https://api.openai.com/v1"
SHORTEST_KEY = 4  # a shorter one is a placeholder, and would be found in any text
USUAL_PORTS = {"http": 80, "https": 443}
# All that any other endpoint is sent. The client would add an organisation, a project and more from the environment.
PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}


def address_of(url: str) -> str:
    """One spelling for each endpoint, with no password or query, so that it can be compared and stored."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in USUAL_PORTS and parts.hostname:
            return (
                f"{parts.scheme}://{parts.hostname}:{parts.port or USUAL_PORTS[parts.scheme]}{parts.path.rstrip('/')}"
            )
    except ValueError:
        pass
    raise InputError("an endpoint's URL looks like http://127.0.0.1:8000/v1")


@dataclass(frozen=True)
class Endpoint:
    """`key_variable` names the environment variable with this endpoint's key.

    Without one, OPENAI_API_KEY goes only to OPENAI_BASE_URL, or if that is not set, only to OpenAI.
    """

    url: str
    key_variable: str = ""

    def _is_configured(self) -> bool:
        return address_of(self.url) == address_of(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)

    def key(self) -> str:
        """The key that was given for this endpoint, or "none"."""
        if self.key_variable and not os.environ.get(self.key_variable):
            raise InputError("the environment variable that should hold the endpoint's key is not set")
        if self._is_configured() or self.key_variable:
            return os.environ.get(self.key_variable or "OPENAI_API_KEY") or "none"
        return "none"

    def client(self) -> "AsyncOpenAI":
        """It never retries or follows a redirect, and has no time limit: the caller sets one for the whole answer."""
        require_llm_extra("openai")
        import openai

        key = self.key()

        async def send_only_its_own(request: Any) -> None:
            for name in set(request.headers) - PLAIN_HEADERS:
                del request.headers[name]
            request.headers["authorization"] = f"Bearer {key}"

        hooks = {"request": [] if self._is_configured() else [send_only_its_own]}
        http_client = openai.DefaultAsyncHttpxClient(follow_redirects=False, event_hooks=hooks)
        return openai.AsyncOpenAI(base_url=self.url, api_key=key, max_retries=0, timeout=None, http_client=http_client)


def failure(error: BaseException) -> str:
    """What went wrong, without the server's own words, which may repeat the key."""
    status = getattr(error, "status_code", None)
    if status in (401, 403):
        return f"HTTP {status} (no key, or not one that it accepts)"
    if status:
        return f"HTTP {status}"
    return type(error).__name__


def without_key(text: str, key: str) -> str:
    """A server's reply with each copy of the key blanked, whether it is plain or escaped for JSON or a URL."""
    if key == "none" or len(key) < SHORTEST_KEY:
        return text
    spellings = (rf"(?:\\*{re.escape(letter)}|\\+u{ord(letter):04x}|%{ord(letter):02x})" for letter in key)
    return re.sub("".join(spellings), "[key]", text, flags=re.IGNORECASE)
