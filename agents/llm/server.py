"""The tasks as an OpenEnv environment. An episode lives on one WebSocket, `/ws`."""

import json
import os
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

# Before the imports, which read them.
os.environ.update(
    GRADIO_ANALYTICS_ENABLED="False",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_UPDATE_CHECK="1",
    FASTMCP_CHECK_FOR_UPDATES="off",
)

import uvicorn
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from pydantic import ConfigDict, Field

from agents.llm.order_json import order_schema
from agents.llm.tasks import TaskEpisode
from scenarios.errors import InputError

MOST_ACTION_BYTES = 100_000  # past this the session gets an error, and goes on
MOST_MESSAGE_BYTES = 4_000_000  # past this the message is not read, and its connection is closed


class Orders(Action):
    """Anything gets through, since OpenEnv's own check would say only that the message is invalid."""

    model_config = ConfigDict(extra="allow")
    orders: Any = Field(None, json_schema_extra=order_schema()["properties"]["orders"])


class Seen(Observation):
    text: str = Field(description="The view, after the briefing at a reset; at the end, where money was lost")
    score: float | None = Field(None, description="From 0 to 1, once the episode is done")
    notices: list[dict[str, str]] = Field([], description="Events, refusals and malformed orders: kind, type and text")


class MarketEnvironment(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    episode: TaskEpisode | None = None
    episode_id: str | None = None

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, task_id: str = "buying_easy", **_: Any
    ) -> Seen:
        self.episode = TaskEpisode(task_id, secrets.randbits(32) if seed is None else seed)
        self.episode_id = episode_id or secrets.token_hex(8)
        return Seen(text=self.episode.text)

    def step(self, action: Orders, timeout_s: float | None = None, **_: Any) -> Seen:
        if self.episode is None:
            raise InputError("reset first, on the WebSocket /ws")
        if (size := len(json.dumps(action.model_dump()))) > MOST_ACTION_BYTES:
            raise InputError(f"that action has {size:,} bytes, and the limit is {MOST_ACTION_BYTES:,}")
        reward, own = self.episode.step(action.orders), self.episode
        notices = [("malformed", "malformed", text) for text in own.mends]
        notices += [("refusal", *pair) for pair in zip(own.view.refusal_types, own.view.refusals)]
        notices += [("event", *pair) for pair in zip(own.view.event_types, own.view.events)]
        listed = [dict(zip(("kind", "type", "text"), notice)) for notice in notices]
        return Seen(text=own.text, score=own.score, notices=listed, reward=reward, done=own.done)

    @property
    def state(self) -> State:
        return State(episode_id=self.episode_id, step_count=self.episode.view.tick if self.episode else 0)


async def _guarded(request: Request, following: Callable[[Request], Awaitable[Response]]) -> Response:
    if request.method == "POST" and not 0 <= int(request.headers.get("content-length", -1)) <= MOST_ACTION_BYTES:
        return JSONResponse({"detail": f"a request states its length, of at most {MOST_ACTION_BYTES:,} bytes"}, 413)
    try:
        return await following(request)
    except InputError as error:
        return JSONResponse({"detail": str(error)}, 400)


def server(host: str, port: int, sessions: int) -> uvicorn.Server:
    """Ready to `run`."""
    app = create_fastapi_app(MarketEnvironment, Orders, Seen, max_concurrent_envs=sessions, env_name="gpu_market")
    app.middleware("http")(_guarded)
    return uvicorn.Server(uvicorn.Config(app, host=host, port=port, ws_max_size=MOST_MESSAGE_BYTES, access_log=False))
