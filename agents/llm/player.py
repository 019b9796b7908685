"""The `llm` strategy."""

import os
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agents.llm.briefing import briefing
from agents.llm.chat import Chat
from agents.llm.endpoint import Endpoint, address_of
from agents.llm.extra import require_llm_extra
from agents.llm.order_json import order_schema, read_orders
from agents.llm.text import count_tokens, text_view
from agents.llm.transcripts import Transcript, Turn, digest
from agents.order_fields import open_orders
from agents.strategy import NoAnswer
from market_env.orders import Order
from market_env.views.market import View
from scenarios.errors import InputError


def _variable(name: str, default: str = "") -> Any:
    return field(default_factory=lambda: os.environ.get(name, default))


@dataclass
class Llm:
    """Asks a language model for each tick's orders. Where no whole reply comes, it raises NoAnswer.

    max_tokens: for one reply.
    episode_tokens: for all prompts and replies.
    timeout_s: for one reply.
    episode_s: for all of them.
    schema: 1 to hold replies to the orders' JSON Schema, and 0 not to.
    url: with none, it replays its transcripts.
    key_variable: the environment variable with the key, for a `url` other than OPENAI_BASE_URL.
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
    key_variable: str = ""

    def __post_init__(self) -> None:
        if self.url:
            require_llm_extra("openai")
        if not self.model or not (self.url or Path(self.transcripts).is_dir()):
            raise InputError('llm: set OPENAI_BASE_URL and GPU_MARKET_LLM_MODEL, after pip install ".[llm]"')
        self.usage = Counter(calls=0, prompt_tokens=0, reply_tokens=0, faults=0, malformed=0)
        self._chat = Chat(Endpoint(self.url, self.key_variable))
        self._briefing = ""
        self._mends: list[str] = []  # for the last reply's bad orders
        self._used_s = 0.0

    def act(self, view: View) -> list[Order]:
        """The sound orders in the model's reply."""
        if not self._briefing:
            self._open(view)
        turn = self._turn(view, text_view(view, self._mends))
        orders, self._mends = read_orders(turn["reply"])
        self.usage["malformed"] += bool(self._mends)
        if view.ticks_left == 1:
            counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in self.usage.items())
            print(f"{self.model} as {view.seat}: {counts}; see {self._transcript.path}", file=sys.stderr)
        return orders

    def _open(self, view: View) -> None:
        self._briefing = briefing(view)
        settings = digest(self.model, self._briefing, self.seed, self.max_tokens, self.temperature, self.schema)
        folder = Path(self.transcripts)
        stem = f"{view.seat}-{settings}"
        if self.url:
            self._transcript = Transcript.of_endpoint(folder, stem, address_of(self.url))
        else:
            self._transcript = Transcript.to_replay(folder, stem)

    def _turn(self, view: View, prompt: str) -> Turn:
        saved = self._transcript.turns.get(prompt)
        if saved is not None:
            self.usage.update(saved["usage"])
            if self.url:  # a replay repeats a run's figures, but here a call was spared
                self.usage.update(calls=-1, saved_replies=1)
            return saved
        try:
            turn = self._ask(view, prompt)
        except NoAnswer as error:
            self.usage["faults"] += 1
            raise NoAnswer(f"llm: {self.model} has no score, since at tick {view.tick} {error}") from None
        self._transcript.add(turn, {"model": self.model, "endpoint": address_of(self.url), "briefing": self._briefing})
        self.usage.update(turn["usage"])
        return turn

    def _ask(self, view: View, prompt: str) -> Turn:
        if not self.url:
            raise NoAnswer(f"{self._transcript.path} has no reply for tick {view.tick}; set OPENAI_BASE_URL to ask")
        estimate = count_tokens(self._briefing + prompt)
        if self.usage["prompt_tokens"] + self.usage["reply_tokens"] + estimate + self.max_tokens > self.episode_tokens:
            raise NoAnswer(f"episode_tokens ({self.episode_tokens:,.0f}) ran out; raise it")
        if self._used_s >= self.episode_s:
            raise NoAnswer(f"episode_s ({self.episode_s:g}) ran out; raise it")
        started_s = time.monotonic()
        reply = self._chat.ask(self._request(view, prompt), min(self.timeout_s, self.episode_s - self._used_s))
        self._used_s += time.monotonic() - started_s
        usage = {
            "calls": 1,
            "prompt_tokens": reply.prompt_tokens or estimate,
            "reply_tokens": reply.reply_tokens or count_tokens(reply.text),
        }
        return {"prompt": prompt, "reply": reply.text, "usage": usage, "left_out": list(self._chat.rejected)}

    def _request(self, view: View, prompt: str) -> dict[str, Any]:
        request: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "system", "content": self._briefing}, {"role": "user", "content": prompt}],
            "max_completion_tokens": int(self.max_tokens),
            "temperature": self.temperature,
            "seed": self.seed % 2**31,
        }
        if self.schema:
            form = {"name": "orders", "strict": True, "schema": order_schema(open_orders(view), strict=True)}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        return request
