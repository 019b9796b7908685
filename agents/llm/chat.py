"""Asks a chat model for one reply, and tells a reply from a refusal by its server or a reply that was cut off."""

import asyncio
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from agents.llm.endpoint import Endpoint, failure, without_key
from agents.strategy import NoAnswer

MOST_REPLY_CHARACTERS = 100_000
RETRY_PAUSES_S = (0.5, 2.0, 8.0)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
# What a request can do without, and the words by which a server that rejects it names it.
OPTIONAL = {
    "temperature": "temperature",
    "seed": "seed",
    "response_format": "response_format|json_schema",
    "max_completion_tokens": "max_completion_tokens",
}


@dataclass(frozen=True)
class Reply:
    """What the model said, and the tokens that the server counted, if it did."""

    text: str
    prompt_tokens: int | None
    reply_tokens: int | None


@dataclass
class Chat:
    """Remembers which parameters its server has rejected, and leaves them out."""

    endpoint: Endpoint
    rejected: list[str] = field(default_factory=list)

    def ask(self, request: dict[str, Any], limit_s: float) -> Reply:
        """`request` has the arguments of a chat completion. Raises NoAnswer if no whole reply comes."""
        client = self.endpoint.client()
        try:
            with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs a loop
                answer = thread.submit(asyncio.run, self._complete(client, request, limit_s)).result()
            return _reply_in(answer, request)
        except NoAnswer:
            raise
        except TimeoutError:
            raise NoAnswer(f"the server gave no reply within {limit_s:g} s; raise timeout_s or episode_s") from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise NoAnswer("the server's answer is not a chat completion") from None

    async def _complete(self, client: Any, request: dict[str, Any], limit_s: float) -> Any:
        import openai

        pauses_s = list(RETRY_PAUSES_S)
        async with client, asyncio.timeout(limit_s):
            while True:
                try:
                    response = await client.chat.completions.with_raw_response.create(**self._allowed(request))
                    return json.loads(without_key(response.http_response.text, self.endpoint.key()))
                except openai.APIError as error:
                    status = getattr(error, "status_code", None)
                    if status in (400, 422):
                        self._drop_rejected(error, request)
                    elif pauses_s and (status is None or status in PASSING_STATUSES):
                        await asyncio.sleep(pauses_s.pop(0))
                    else:
                        raise NoAnswer(f"the server did not answer: {failure(error)}") from None

    def _allowed(self, request: dict[str, Any]) -> dict[str, Any]:
        allowed = {name: value for name, value in request.items() if name not in self.rejected}
        if "max_completion_tokens" in self.rejected:  # older servers know it by this name
            allowed["max_tokens"] = request["max_completion_tokens"]
        return allowed

    def _drop_rejected(self, error: Any, request: dict[str, Any]) -> None:
        """Raises unless the error names a parameter that can be left out."""
        complaint = str(error.param or error.message)
        for name, words in OPTIONAL.items():
            if name in request and name not in self.rejected and re.search(rf"\b({words})\b", complaint):
                self.rejected.append(name)
                print(f"llm: the server rejects {name}, so it goes on without it.", file=sys.stderr)
                return
        named = re.search(r"max_tokens|context.(length|size|window)", complaint)
        about = f", about its {named[0]}" if named else ""
        raise NoAnswer(f"the server rejected the request: {failure(error)}{about}") from None


def _reply_in(answer: Any, request: dict[str, Any]) -> Reply:
    choice = answer["choices"][0]
    if choice.get("finish_reason") == "length":
        raise NoAnswer(
            f"max_tokens ({request['max_completion_tokens']:,}) ran out before the reply ended; raise it, as in "
            "llm:max_tokens=8000,episode_tokens=2000000"
        )
    if choice.get("finish_reason") in ("content_filter", "abort", "error"):
        raise NoAnswer(f"the server withheld the reply ({choice['finish_reason']})")
    content = choice["message"].get("content") or ""
    if not isinstance(content, str):  # a list of parts, among which may be the model's thinking
        content = "".join(part["text"] for part in content if part.get("type") in ("text", "output_text"))
    usage = answer.get("usage") or {}
    counts = [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
    prompt_tokens, reply_tokens = (None if tokens is None else int(tokens) for tokens in counts)
    return Reply(content[:MOST_REPLY_CHARACTERS], prompt_tokens, reply_tokens)
