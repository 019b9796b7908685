"""The `llm` strategy."""

import asyncio
import hashlib
import json
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agents.llm.briefing import briefing
from agents.llm.endpoint import client, failure
from agents.llm.extra import require_llm_extra
from agents.llm.order_json import open_orders, order_schema, read_orders
from agents.llm.text import count_tokens, text_view
from market_env.orders import Order
from market_env.views.market import View
from scenarios.errors import InputError

TRANSCRIPT_VERSION = 1
MOST_FAILURES = 3  # in a row, after which it stops asking for this episode
MOST_REPLY_CHARACTERS = 100_000
RATE_LIMIT_PAUSES_S = (0.5, 2.0, 8.0)


def _variable(name: str, default: str = "") -> Any:
    return field(default_factory=lambda: os.environ.get(name, default))


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


@dataclass
class Llm:
    """Asks a language model for each tick's orders. A failure, or a limit that is reached, gives no orders.

    max_tokens: for one reply.
    episode_tokens: for all prompts and replies.
    timeout_s: for one reply.
    episode_s: for all of them.
    schema: 1 to hold replies to the orders' JSON Schema, and 0 for a server that cannot.
    url: with none, it replays its transcripts.
    """

    max_tokens: float = 512
    episode_tokens: float = 400_000
    timeout_s: float = 120.0
    episode_s: float = 3600.0
    temperature: float = 0.0
    schema: float = 1
    seed: int = 0
    model: str = _variable("GPU_MARKET_LLM_MODEL")
    url: str = _variable("OPENAI_BASE_URL")
    transcripts: str = _variable("GPU_MARKET_LLM_TRANSCRIPTS", "transcripts")

    def __post_init__(self) -> None:
        if self.url:
            require_llm_extra("openai")
        if not self.model or not (self.url or Path(self.transcripts).is_dir()):
            raise InputError('llm: set OPENAI_BASE_URL and GPU_MARKET_LLM_MODEL, after pip install ".[llm]"')
        self.usage = Counter(calls=0, prompt_tokens=0, reply_tokens=0, faults=0, malformed=0)
        self._briefing, self._mends, self._failures, self._used_s = "", list[str](), 0, 0.0

    def _open(self, view: View) -> None:
        self._briefing = briefing(view)
        name = _digest(self.model, self._briefing, self.seed, self.max_tokens, self.temperature, self.schema)
        self.path, self._saved = Path(self.transcripts, f"{view.seat}-{name}.jsonl"), dict[str, dict[str, Any]]()
        for line in self.path.read_text().splitlines() if self.path.exists() else ():
            with suppress(ValueError, KeyError, TypeError):  # a kill can cut a line short
                turn = json.loads(line)
                self._saved[turn["prompt"]] = turn
        if not self.path.exists() and self.url:
            self._save({"version": TRANSCRIPT_VERSION, "model": self.model, "briefing": self._briefing})

    def _save(self, entry: dict[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(f"\n{json.dumps(entry)}")

    def act(self, view: View) -> list[Order]:
        if not self._briefing:
            self._open(view)
        prompt = text_view(view, self._mends)
        turn = self._saved.get(prompt)
        if self.url and (turn is None or "fault" in turn):
            turn = {"prompt": prompt} | self._ask(view, prompt)
            self._save(turn)
        if turn is None:
            raise InputError(
                f"llm: {self.path} has no reply for tick {view.tick}; set OPENAI_BASE_URL to ask the model"
            )
        orders, self._mends = ([], []) if "fault" in turn else read_orders(turn["reply"])
        self.usage.update(turn["usage"], faults=int("fault" in turn), malformed=int(bool(self._mends)))
        if view.ticks_left == 1:
            counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in self.usage.items())
            print(f"{self.model} as {view.seat}: {counts}; see {self.path}", file=sys.stderr)
        return orders

    def _ask(self, view: View, prompt: str) -> dict[str, Any]:
        estimate = count_tokens(self._briefing + prompt)
        if self.usage["prompt_tokens"] + self.usage["reply_tokens"] + estimate + self.max_tokens > self.episode_tokens:
            return {"fault": "out of tokens", "usage": {}}
        if self._failures >= MOST_FAILURES or self._used_s >= self.episode_s:
            return {"fault": "out of time" if self._used_s >= self.episode_s else "it kept failing", "usage": {}}
        started_s, limit_s = time.monotonic(), min(self.timeout_s, self.episode_s - self._used_s)
        endpoint = client(self.url)
        try:
            with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs a loop
                answer = thread.submit(asyncio.run, self._complete(endpoint, view, prompt, limit_s)).result()
            reply, counted = (answer.choices[0].message.content or "")[:MOST_REPLY_CHARACTERS], answer.usage
            tokens = (counted.prompt_tokens, counted.completion_tokens) if counted else (estimate, count_tokens(reply))
            usage = {"calls": 1, "prompt_tokens": int(tokens[0]), "reply_tokens": int(tokens[1])}
            turn, self._failures = (
                {"reply": reply.replace(os.environ.get("OPENAI_API_KEY") or "\0", "KEY"), "usage": usage},
                0,
            )
        except Exception as error:  # whatever a server does costs only this seat
            turn, self._failures = {"fault": failure(error), "usage": {"calls": 1}}, self._failures + 1
        self._used_s += time.monotonic() - started_s
        return turn

    async def _complete(self, endpoint: Any, view: View, prompt: str, limit_s: float) -> Any:
        from openai import RateLimitError

        request: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "system", "content": self._briefing}, {"role": "user", "content": prompt}],
            "max_completion_tokens": int(self.max_tokens),
            "temperature": self.temperature,
            "seed": self.seed % 2**31,
        }
        if self.schema:
            form = {"name": "orders", "schema": order_schema(open_orders(view))}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        async with endpoint, asyncio.timeout(limit_s):
            for pause_s in RATE_LIMIT_PAUSES_S:
                with suppress(RateLimitError):
                    return await endpoint.chat.completions.create(**request)
                await asyncio.sleep(pause_s)
            return await endpoint.chat.completions.create(**request)
