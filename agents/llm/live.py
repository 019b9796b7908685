"""Times a real OpenAI-compatible server: a sweep for `calibrate`, and a serving backend."""

import asyncio
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

from agents.llm.endpoint import Endpoint, failure
from market_env.serving.backend import Replica, Report
from scenarios.traffic import Request, Traffic

WORDS = "the of and to in is it that was for on are as with they at be this from have or by one had not but".split()  # noqa: SIM905
TEMPLATE_TOKENS = 64  # set aside for what a chat template adds to a prompt
MOST_SAMPLED = 256  # requests in a stretch


@dataclass(frozen=True)
class Timing:
    """One request. If it has a `fault`, the rest means nothing."""

    fault: str = ""
    ttft_s: float = 0.0
    tpot_s: float = 0.0
    prompt_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Server:
    """An endpoint to time, and the model's name there."""

    url: str
    model: str
    timeout_s: float = 120.0  # for a whole request
    key_variable: str = ""  # the environment variable that holds its key

    async def _time(self, endpoint: Any, request: Request) -> Timing:
        words = " ".join(Random().choices(WORDS, k=request.prompt_tokens))  # never the same, so never cached
        sent_s = time.perf_counter()
        times_s = []
        finished = False
        usage = None
        try:
            async with asyncio.timeout(self.timeout_s):
                stream = await endpoint.chat.completions.create(
                    model=self.model,
                    messages=[{"role": "user", "content": words}],
                    max_tokens=request.output_tokens,
                    stream=True,
                    stream_options={"include_usage": True},
                    extra_body={"ignore_eos": True},
                )
                async for chunk in stream:
                    usage = chunk.usage or usage
                    for choice in chunk.choices:
                        said = choice.delta.model_dump(include={"content", "reasoning", "reasoning_content"})
                        if any(said.values()):
                            times_s.append(time.perf_counter())
                        finished |= choice.finish_reason in ("stop", "length")
        except Exception as error:
            return Timing(failure(error))
        if not (finished and times_s):
            return Timing("a broken stream")
        prompt, output = (
            (usage.prompt_tokens, usage.completion_tokens) if usage else (request.prompt_tokens, len(times_s))
        )
        return Timing("", times_s[0] - sent_s, (times_s[-1] - times_s[0]) / max(output - 1, 1), prompt, output)

    def send(self, requests: Sequence[Request], clients: int) -> tuple[list[Timing], float]:
        """Each no sooner than its `arrival_s`, with at most so many open. Also returns the seconds that it all took."""
        endpoint = Endpoint(self.url, self.key_variable).client()

        async def one(request: Request, places: asyncio.Semaphore) -> Timing:
            await asyncio.sleep(request.arrival_s)
            async with places:
                return await self._time(endpoint, request)

        async def every() -> tuple[list[Timing], float]:
            async with endpoint:
                _ = endpoint.chat.completions  # its import is slow, and no request's time
                places = asyncio.Semaphore(clients)
                started_s = time.perf_counter()
                return await asyncio.gather(
                    *(one(request, places) for request in requests)
                ), time.perf_counter() - started_s

        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs a loop
            return thread.submit(asyncio.run, every()).result()


def measure(server: Server, clients: int, count: int, prompt_tokens: int, output_tokens: int) -> dict[str, Any]:
    """One closed-loop run, as a row for `calibrate`. After a failure it has no timings, which would be too good."""
    timings, seconds = server.send([Request(0.0, prompt_tokens, output_tokens)] * count, clients)
    faults = [timing.fault for timing in timings if timing.fault]
    row = {"load": "closed_loop", "concurrency": clients, "num_requests": count, "failures": len(faults)}
    if faults:
        return row | {"input_tokens": prompt_tokens, "output_tokens": output_tokens, "cause": faults[0]}
    return row | {
        "input_tokens": fmean(timing.prompt_tokens for timing in timings),
        "output_tokens": fmean(timing.output_tokens for timing in timings),
        "ttft_ms": 1e3 * fmean(timing.ttft_s for timing in timings),
        "tpot_ms": 1e3 * fmean(timing.tpot_s for timing in timings) or None,
        "output_tok_s": sum(timing.output_tokens for timing in timings) / seconds,
    }


class Live:
    """Call it to make a backend, in which the server stands for one replica. All that it makes share its tokens.

    In each stretch it sends one replica's share of the first `window_s` seconds, with lengths times `scale`, and
    all the stretch's requests fare as those did. Once the tokens are used, they fare as the last sample did.
    """

    def __init__(self, server: Server, most_tokens: int = 100_000, window_s: float = 2.0, scale: float = 1.0) -> None:
        self.server = server
        self.window_s = window_s
        self.scale = scale
        self.tokens_left, self.ran_out = most_tokens, False

    def __call__(self) -> "LiveBackend":
        return LiveBackend(self)

    def sample(self, requests: list[Request]) -> list[Timing]:
        """Time the first of these requests on the server. Gives nothing once the tokens are used."""
        scaled = [
            Request(
                request.arrival_s - requests[0].arrival_s,
                max(round(request.prompt_tokens * self.scale), 1),
                max(round(request.output_tokens * self.scale), 2),
            )
            for request in requests[:MOST_SAMPLED]
            if request.arrival_s - requests[0].arrival_s <= self.window_s
        ]
        tokens = sum(request.prompt_tokens + request.output_tokens + TEMPLATE_TOKENS for request in scaled)
        if tokens > self.tokens_left:  # a part of a sample would be a lighter load
            if not self.ran_out:
                print(
                    "live: the cap on tokens is reached, so the last sample, if any, stands for the rest.",
                    file=sys.stderr,
                )
            self.ran_out = True
        if self.ran_out:
            return []
        self.tokens_left -= tokens
        return self.server.send(scaled, MOST_SAMPLED)[0]


class LiveBackend:
    """A serving backend whose requests fare as a sample does on a real server."""

    def __init__(self, live: Live) -> None:
        self.live = live
        self.timings = [Timing("not measured")]

    def submit(self, traffic: Traffic) -> None:
        """Take the tick's requests."""
        self.requests = traffic.requests()
        self.now_s = traffic.tick * traffic.seconds
        self.tally = Report()

    def advance(self, replica: Replica, replicas: int, speed: float, seconds: float) -> None:
        """Time a sample of this stretch's requests, and judge them all by it."""
        self.now_s += seconds
        due = [request for request in self.requests if request.arrival_s < self.now_s + 1e-6]
        self.requests = self.requests[len(due) :]
        tally = self.tally
        if not (replicas and due):
            tally.dropped += len(due)
            return
        self.timings = self.live.sample(due[::replicas]) or self.timings
        good = [timing for timing in self.timings if not timing.fault]
        met = sum(timing.ttft_s <= replica.slo_ttft_s and timing.tpot_s <= replica.slo_tpot_s for timing in good) / len(
            self.timings
        )
        served = round(len(due) * len(good) / len(self.timings))
        tally.served = tally.served + served
        tally.dropped = tally.dropped + len(due) - served
        tally.compliant += min(met * len(due), served)
        for request in due:
            tally.output_tokens += request.output_tokens * served / len(due)
            tally.compliant_tokens += met * (request.prompt_tokens + request.output_tokens)
            tally.compliant_priority_tokens += met * (request.prompt_tokens + request.output_tokens) * request.priority
        if good:
            ttfts_s = sorted(timing.ttft_s for timing in good)
            tally.ttft_p50_s, tally.ttft_p95_s, tally.ttft_p99_s = (
                ttfts_s[int(q * len(good))] for q in (0.5, 0.95, 0.99)
            )
            tally.itl_p50_s = sorted(timing.tpot_s for timing in good)[len(good) // 2]

    def report(self) -> Report:
        """What became of the tick's requests."""
        return self.tally
