"""The tasks as an OpenEnv environment. An episode lives on one WebSocket, `/ws`."""

import json
import os
import secrets
from typing import Any

# Before the imports, which read them.
os.environ.update(
    GRADIO_ANALYTICS_ENABLED="False",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_UPDATE_CHECK="1",
    FASTMCP_CHECK_FOR_UPDATES="off",
)

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.types import ConcurrencyConfig
from pydantic import ConfigDict, Field

from agents.llm.guard import MOST_ACTION_BYTES, Guard, is_loopback
from agents.llm.order_json import order_schema
from agents.llm.tasks import FIRST_TASK, TaskEpisode
from scenarios.errors import InputError

MOST_MESSAGE_BYTES = 4_000_000  # past this the message is not read, and its connection is closed


class Orders(Action):
    """Anything gets through, since OpenEnv's own check would say only that the message is invalid."""

    model_config = ConfigDict(extra="allow")
    orders: Any = Field(None, json_schema_extra=order_schema()["properties"]["orders"])


class Seen(Observation):
    """What a reset or a step returns."""

    text: str = Field(description="The view, after the briefing at a reset; at the end, where money was lost")
    score: float | None = Field(None, description="From 0 to 1, once the episode is done")
    notices: list[dict[str, str]] = Field([], description="Events, refusals and malformed orders: kind, type and text")


class MarketEnvironment(Environment):
    """One client's session, which plays one task at a time."""

    SUPPORTS_CONCURRENT_SESSIONS = True
    episode: TaskEpisode | None = None
    episode_id: str | None = None

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, task_id: str = FIRST_TASK, **others: Any
    ) -> Seen:
        """Begin an episode. An argument that it does not know is an error, since it may have been meant as the task."""
        self.episode = None
        if others:
            raise InputError(f"reset takes task_id, seed and episode_id, and not {next(iter(others))!r:.40}")
        self.episode = TaskEpisode(task_id, secrets.randbits(32) if seed is None else seed)
        self.episode_id = episode_id or secrets.token_hex(8)
        return Seen(text=self.episode.text)

    def step(self, action: Orders, timeout_s: float | None = None, **_: Any) -> Seen:
        """Play one tick with this action."""
        episode = self.episode
        if episode is None:
            raise InputError("reset first, on the WebSocket /ws")
        if (size := len(json.dumps(action.model_dump()))) > MOST_ACTION_BYTES:
            raise InputError(f"that action has {size:,} bytes, and the limit is {MOST_ACTION_BYTES:,}")
        reward = episode.step(action.orders)
        notices = [("malformed", "malformed", text) for text in episode.mends]
        notices += [("refusal", *pair) for pair in zip(episode.view.refusal_types, episode.view.refusals)]
        notices += [("event", *pair) for pair in zip(episode.view.event_types, episode.view.events)]
        listed = [dict(zip(("kind", "type", "text"), notice)) for notice in notices]
        return Seen(text=episode.text, score=episode.score, notices=listed, reward=reward, done=episode.done)

    @property
    def state(self) -> State:
        """The episode's id, and how many steps it has had."""
        return State(episode_id=self.episode_id, step_count=self.episode.view.tick if self.episode else 0)


def server(host: str, port: int, sessions: int, idle_s: float = 300.0) -> uvicorn.Server:
    """Ready to `run`. A session that is silent for `idle_s` is closed, and its place is freed."""
    # The guard closes idle sockets. OpenEnv's own limit is for sessions made over HTTP, which have no socket.
    limits = ConcurrencyConfig(max_concurrent_envs=sessions, session_timeout=idle_s)
    app = create_fastapi_app(MarketEnvironment, Orders, Seen, concurrency_config=limits, env_name="gpu_market")
    app.add_middleware(Guard, idle_s=idle_s, local=is_loopback(host))
    return uvicorn.Server(uvicorn.Config(app, host=host, port=port, ws_max_size=MOST_MESSAGE_BYTES, access_log=False))
