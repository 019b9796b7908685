"""An OpenAI-compatible endpoint that the user has named."""

import os
from typing import TYPE_CHECKING

from agents.llm.extra import require_llm_extra
from scenarios.errors import InputError

if TYPE_CHECKING:
    from openai import AsyncOpenAI


def client(url: str) -> "AsyncOpenAI":
    """It never retries or follows a redirect, and has no time limit: the caller sets one for the whole answer."""
    require_llm_extra("openai")
    if not url.startswith(("http://", "https://")):
        raise InputError("an endpoint's URL looks like http://127.0.0.1:8000/v1")
    import openai

    return openai.AsyncOpenAI(
        base_url=url,
        api_key=os.environ.get("OPENAI_API_KEY") or "none",
        max_retries=0,
        timeout=None,
        http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
    )


def failure(error: BaseException) -> str:
    """Without the server's own words, which may repeat the key."""
    status = getattr(error, "status_code", None)
    return f"HTTP {status}" if status else type(error).__name__
